"""Encoded rows on their way to their matches, and what comes back for them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN, Array, Column
from joincount_udfs.model.columns import Columns, concatenate_columns, length_of, spelled_out, take
from joincount_udfs.model.plan import Bound

# A fold's result so far, for each of some rows or groups. A sum has several parts (see match/sums.py), and
# a part that is missing is zero. A least or greatest value has one.
State: TypeAlias = dict[int | str, Column]

UNIT_SHIFT = 40  # a row's number is its unit's, and then its own place in the unit
LONG_ROW_BYTES = 256  # more than this is text, of which Arrow makes more copies than NumPy does of numbers
_OPTIONAL = ("number", "idle", "negated", "group")


class Rows(NamedTuple):
    """Rows of t1 or t2, in columns whose plain order and equality are SQL's."""

    length: int
    keys: tuple[Column, ...] = ()
    values: tuple[Column, ...] = ()
    inputs: tuple[Column, ...] = ()  # of t2: what is measured
    excluded: tuple[Array, ...] = ()  # of t2: for each input, the rows that it leaves out
    numbers: Array | None = None  # of t1, unless only a total is wanted
    # A flag for each row and each window (t1) or order (t2) in which it takes no part here; None if no flag.
    idle: Array | None = None
    negated: Array | None = None  # of t1: the rows whose matches are subtracted
    groups: Array | None = None  # of t1, beside extremes of text: rows with one number are in one group

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.to_columns().values())

    def bound(self, bound: Bound) -> Column:
        values = self.values[bound.value]
        if not bound.shift:
            return values
        stop, end = (np.minimum, INT64_MAX) if bound.shift > 0 else (np.maximum, INT64_MIN)
        shifted: Array = stop(values, np.int64(end - bound.shift), dtype=np.int64)
        shifted += bound.shift
        return shifted

    def map(self, change: Callable[[Column], Column]) -> "Rows":
        return Rows.from_columns({name: change(column) for name, column in self.to_columns().items()})

    def take(self, places: Array) -> "Rows":
        return self.map(lambda column: take(column, places))

    def slice(self, start: int, stop: int) -> "Rows":
        return self.map(lambda column: column[start:stop])

    def to_columns(self) -> Columns:
        columns = _numbered("key", self.keys) | _numbered("value", self.values)
        columns |= _numbered("input", self.inputs)
        columns |= {
            name: flags for name, flags in _numbered("excluded", self.excluded).items() if flags.any()
        }
        optional = zip(_OPTIONAL, (self.numbers, self.idle, self.negated, self.groups), strict=True)
        columns |= {name: column for name, column in optional if column is not None}
        if not columns:  # some column has to tell how many rows there are
            columns["blank"] = np.zeros(self.length, np.uint8)
        return columns

    @classmethod
    def from_columns(cls, columns: Columns) -> "Rows":
        keys, values, inputs = (_in_order(columns, name) for name in ("key", "value", "input"))
        none = np.zeros(length_of(columns) if inputs else 0, bool)
        excluded = tuple(columns.get(f"excluded {number}", none) for number in range(len(inputs)))
        return cls(length_of(columns), keys, values, inputs, excluded, *map(columns.get, _OPTIONAL))

    @classmethod
    def concatenate(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        return cls.from_columns(concatenate_columns([part.to_columns() for part in parts]))


class Answers(NamedTuple):
    """The state of every fold, for some rows of t1 or for some keys."""

    numbers: Array  # of each row, or of each key's first row
    states: tuple[State, ...]
    keys: tuple[Column, ...] = ()

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.to_columns().values())

    def take(self, places: Array) -> "Answers":
        keys = tuple(take(key, places) for key in self.keys)
        return Answers(self.numbers.take(places), take_states(self.states, places), keys)

    def spelled_out(self) -> "Answers":
        states = ({name: spelled_out(part) for name, part in state.items()} for state in self.states)
        return self._replace(states=tuple(states))

    def to_columns(self) -> Columns:
        return {"number": self.numbers} | _numbered("key", self.keys) | states_to_columns(self.states)

    @classmethod
    def from_columns(cls, columns: Columns, folds: int) -> "Answers":
        return cls(columns["number"], states_from_columns(columns, folds), _in_order(columns, "key"))

    @classmethod
    def concatenate(cls, parts: Sequence["Answers"]) -> "Answers":
        columns = concatenate_columns([part.to_columns() for part in parts])
        return cls.from_columns(columns, len(parts[0].states))


def take_states(states: Sequence[State], places: Array) -> tuple[State, ...]:
    return tuple({part: take(column, places) for part, column in state.items()} for state in states)


def states_to_columns(states: Sequence[State]) -> Columns:
    return {
        f"state {number} {part}": column
        for number, state in enumerate(states)
        for part, column in state.items()
    }


def states_from_columns(columns: Columns, count: int) -> tuple[State, ...]:
    states: tuple[State, ...] = tuple({} for _ in range(count))
    for name, column in columns.items():
        if name.startswith("state "):
            _, number, part = name.split()
            states[int(number)][part if part.isidentifier() else int(part)] = column
    return states


def _numbered(name: str, columns: Sequence[Column]) -> Columns:
    return {f"{name} {number}": column for number, column in enumerate(columns)}


def _in_order(columns: Columns, name: str) -> tuple[Column, ...]:
    found: list[Column] = []
    while (column := columns.get(f"{name} {len(found)}")) is not None:
        found.append(column)
    return tuple(found)
