"""Computing a batch's columns.

A row for which a step fails, as on a division by zero, is null there, and the failure goes along with it.
It is an error only if the row still counts in the end, so `b <> 0 and a / b > 1` and CASE guard as in SQL.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.encode.expressions.functions import FUNCTIONS
from joincount_udfs.model.arrays import Array, flags_of, pc, present, spread, to_arrow
from joincount_udfs.model.datatypes import ZONES_APART
from joincount_udfs.model.errors import NoValueError, quoted
from joincount_udfs.model.formulas import Step


class Evaluated:
    def __init__(self, rows: int, stored: Mapping[str, pa.Array], steps: Iterable[Step]) -> None:
        self.rows, self.columns = rows, dict(stored)
        self._failures: dict[str, Array] = {}  # for each row, 0 or the number of its problem
        self._problems: list[tuple[str, pa.Array]] = []  # a message, and the values that it may name
        for step in steps:
            if step.name not in self.columns:
                self._compute(step)

    @property
    def has_failures(self) -> bool:
        return bool(self._failures)

    def failed(self, name: str) -> Array:
        return self._failures_of(name) > 0

    def require_values(self, names: Iterable[str], rows: Array) -> None:
        """`rows` are flags."""
        for name in names:
            if len(failed := np.flatnonzero(self.failed(name) & rows)):
                message, values = self._problems[self._failures[name][failed[0]] - 1]
                raise NoValueError(message.replace("\0", _shown(values[failed[0] : failed[0] + 1])))

    def _failures_of(self, argument: str | pa.Table) -> Array:
        found = self._failures.get(argument) if isinstance(argument, str) else None
        return np.zeros(self.rows, np.int32) if found is None else found

    def _compute(self, step: Step) -> None:
        arguments = [self._values_of(argument) for argument in step.arguments]
        values, failures = self._call(step, arguments)
        if any(isinstance(argument, str) and argument in self._failures for argument in step.arguments):
            inherited = self._inherited(step, arguments)
            failures = inherited if failures is None else np.maximum(failures, inherited)
            values = _null_where(inherited > 0, values)
        self.columns[step.name] = values
        if failures is not None and failures.any():
            self._failures[step.name] = failures

    def _values_of(self, argument: str | pa.Table) -> pa.Array:
        if isinstance(argument, str):
            return self.columns[argument]
        return pa.repeat(argument.column(0)[0], self.rows)

    def _call(self, step: Step, arguments: list[pa.Array]) -> tuple[pa.Array, Array | None]:
        function, call = FUNCTIONS[step.function], Call(step.result.types[0], step.detail, step.semantics)
        if step.function == "cast" and arguments[0].type == call.result:
            return arguments[0], None
        places, first = None, arguments[0]
        if function.is_strict and any(argument.null_count for argument in arguments):
            places = np.flatnonzero(np.logical_and.reduce([present(argument) for argument in arguments]))
            arguments = [argument.take(to_arrow(places)) for argument in arguments]
        if not len(arguments[0]) or pa.types.is_null(call.result):
            return pa.nulls(self.rows, call.result), None
        values, failures = function.compute(call, *arguments), None
        for rows, text in call.problems:
            values = _null_where(rows, values)
            if not step.is_try:
                self._problems.append((f"{step.label} " + text.replace("{}", "\0"), first))
                failures = np.zeros(self.rows, np.int32) if failures is None else failures
                failed = np.flatnonzero(rows) if places is None else places[rows]
                failures[failed[failures[failed] == 0]] = len(self._problems)
        return values if places is None else spread(values, places, self.rows), failures

    def _inherited(self, step: Step, arguments: Sequence[pa.Array]) -> Array:
        """The failures of those arguments that decide the result."""
        failures = [self._failures_of(argument) for argument in step.arguments]
        if step.function == "if":
            return np.where(failures[0] > 0, failures[0], np.where(flags_of(arguments[0]), *failures[1:]))
        inherited: Array = np.maximum.reduce(failures)
        if step.function in ("and", "or"):
            for values in arguments:
                inherited[flags_of(pc.invert(values) if step.function == "and" else values)] = 0
        return inherited


def _null_where(rows: Array, values: pa.Array) -> pa.Array:
    return values.take(to_arrow(np.arange(len(values)), ~rows)) if rows.any() else values


def _shown(cell: pa.Array) -> str:
    if ZONES_APART in (getattr(cell.type, "tz", None) or ""):
        cell = cell.cast(pa.timestamp(cell.type.unit, "UTC"))
    try:
        return quoted(cell[0].as_py())
    except (OverflowError, ValueError, pa.ArrowException):  # a time that Python cannot hold
        return "a value"
