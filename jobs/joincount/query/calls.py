"""The functions that an expression may call, by their names in Spark SQL, DuckDB and Postgres."""

import difflib
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from joincount.query import constants
from joincount.query.algebra import Algebra
from joincount.query.condition import FALSE, NULL, Constant, Operand, Value
from joincount.query.formulas import spelled
from joincount.query.intervals import read_interval
from joincount.query.syntax import Node, RefusalError
from joincount_udfs.encode.expressions.clocks import DAYS_OF_WEEK, FIELDS, MONTHS_IN, PLACES_OF, SECONDS_IN
from joincount_udfs.model.datatypes import Offset

_MANY = 10_000
_TO_THE_END = constants.number(2**31 - 1)
_UNIT_NAMES = {"yyyy": "year", "yy": "year", "mm": "month", "mon": "month", "dd": "day", "dayofmonth": "day"}
_UNIT_NAMES |= {"dayofweek": "dow", "dayofyear": "doy", "weekofyear": "week", "isoyear": "yearofweek"}
_UNIT_NAMES |= {"dow_iso": "isodow", "dayofweek_iso": "isodow"}
_CASTS = {"date": "date", "to_date": "date", "to_timestamp": "timestamp", "timestamp": "timestamp"}
_CASTS |= {name: name for name in ("int", "bigint", "double", "float", "string")}


class Reads(Protocol):
    """What reads a call's arguments, which may be calls again."""

    algebra: Algebra
    now: Constant

    def read(self, node: Node) -> Value: ...


class _Call:
    """One call that is being read."""

    def __init__(self, node: Node, name: str, nodes: Sequence[Node], reader: Reads) -> None:
        self.node, self.name, self.nodes, self.reader = node, name, nodes, reader
        self.algebra = reader.algebra
        self._values: list[Value] = []

    def values(self, first: int = 0) -> list[Value]:
        """The arguments from `first` on. Any before it are units."""
        self._values = [self.reader.read(node) for node in self.nodes[first:]]
        return self._values

    def text(self, values: Sequence[Value]) -> str:
        words = [f"'{node.name.lower()}'" for node in self.nodes[: len(self.nodes) - len(values)]]
        return f"{self.name}({', '.join([*words, *map(spelled, values)])})"

    def apply(self, function: str, *arguments: Value, detail: str | None = None) -> Operand:
        """The column is named as the call was written."""
        return self.algebra.add(function, *arguments, detail=detail, text=self.text(self._values))

    def unit(self, place: int, known: Sequence[str]) -> str:
        word = self.nodes[place].name.lower()
        unit = _UNIT_NAMES.get(word) or (word if word in known else word.removesuffix("s"))
        if unit not in known:
            raise RefusalError(self.node, f"has no unit that it takes; there are {', '.join(known)}")
        return unit

    def whole_number(self, value: Value, limit: int) -> int:
        amount = constants.amount_of(value)
        if amount is None or value.offset or amount != int(amount) or abs(amount) > limit:
            raise RefusalError(self.node, f"needs a whole number, up to {limit:,}, for its last argument")
        return int(amount)


class _Form(NamedTuple):
    fewest: int  # arguments
    most: int
    read: Callable[[_Call], Value]


def read_call(node: Node, name: str, arguments: Sequence[Node], reader: Reads) -> Value:
    if name not in _FORMS:
        close = difflib.get_close_matches(name, list(_FORMS), 1, 0.82)
        hint = f"the nearest name is {close[0]}" if close else "compute it into a column first"
        raise RefusalError(node, f"calls {name}, which joincount cannot evaluate; {hint}")
    fewest, most, read = _FORMS[name]
    if not fewest <= len(arguments) <= most:
        wanted = (
            f"{fewest}"
            if fewest == most
            else f"at least {fewest}"
            if most == _MANY
            else f"{fewest} or {most}"
        )
        raise RefusalError(node, f"has {len(arguments)} arguments, and {name} takes {wanted} here")
    return read(_Call(node, name, arguments, reader))


def text_of(node: Node) -> str:
    if not node.unnest().is_string:
        raise RefusalError(node, "has to be a constant in 'single quotes' here")
    return str(node.unnest().name)


def _plain(function: str, arguments: int = 1, detail: str | None = None) -> _Form:
    return _Form(arguments, arguments, lambda call: call.apply(function, *call.values(), detail=detail))


def _of_values(arguments: int, read: Callable[..., Value]) -> _Form:
    return _Form(arguments, arguments, lambda call: read(call.algebra, *call.values()))


def _cast(name: str) -> _Form:
    return _of_values(1, lambda algebra, value: algebra.cast(value, name))


def _coalesce(call: _Call) -> Value:
    values = call.values()
    return call.algebra.chain(
        "coalesce", values, lambda chosen, _: call.algebra.is_null(chosen), call.text(values)
    )


def _extreme(name: str, operator: str) -> _Form:
    """Nulls are skipped, as in Spark SQL."""

    def read(call: _Call) -> Value:
        algebra, values = call.algebra, call.values()

        def replaces(chosen: Value, other: Value) -> Value:
            return algebra.add("or", algebra.is_null(chosen), algebra.compare(other, operator, chosen))

        return algebra.chain(name, values, replaces, call.text(values))

    return _Form(2, _MANY, read)


def _null_if(call: _Call) -> Value:
    value, other = call.values()
    return call.apply("if", call.algebra.compare(value, "=", other), NULL, value)


def _is_nan(call: _Call) -> Value:
    (value,) = call.values()
    return call.apply("if", call.algebra.is_null(value), FALSE, call.algebra.add("isnan", value))


def _round(call: _Call) -> Value:
    value, places, *_ = *call.values(), constants.number(0)
    return call.apply("round", value, detail=str(call.whole_number(places, 38)))


def _substring(call: _Call) -> Value:
    return call.apply("substring", *(*call.values(), _TO_THE_END)[:3])


def _left(call: _Call) -> Value:
    text, length = call.values()
    return call.apply("substring", text, constants.number(1), length)


def _right(call: _Call) -> Value:
    text, length = call.values()
    place = call.algebra.negative(length)
    has_any = call.algebra.compare(length, ">", constants.number(0))
    return call.apply("substring", text, place, call.algebra.add("if", has_any, _TO_THE_END, length))


def _date_trunc(call: _Call) -> Value:
    unit = call.unit(0, [*MONTHS_IN, *SECONDS_IN, *PLACES_OF])
    return call.apply("date_trunc", *call.values(1), detail=unit)


def _trunc(call: _Call) -> Value:
    unit, day = call.unit(1, [*MONTHS_IN, "week"]), call.algebra.cast(call.reader.read(call.nodes[0]), "date")
    return call.algebra.cast(call.algebra.add("date_trunc", day, detail=unit), "date")


def _date_part(call: _Call) -> Value:
    field = call.unit(0, [*FIELDS, *DAYS_OF_WEEK, "epoch"])
    return call.apply("extract", *call.values(1), detail="exact second" if field == "second" else field)


def _days_from(operator: str) -> _Form:
    """With a number it gives a date, as in Spark SQL; DuckDB's takes an interval."""

    def read(call: _Call) -> Value:
        if len(call.nodes) == 3:
            return _add_units(call)
        time, amount = call.values()
        return call.algebra.arithmetic(
            time if amount.offset else call.algebra.cast(time, "date"), operator, amount
        )

    return _Form(2, 3 if operator == "+" else 2, read)


def _add_units(call: _Call) -> Value:
    """(unit, amount, time)."""
    unit, (amount, time) = call.unit(0, [*MONTHS_IN, *SECONDS_IN]), call.values(1)
    one_unit = read_interval(f"1 {unit}")._replace(has_fixed_hours=True)
    length = call.algebra.arithmetic(amount, "*", constants.interval(one_unit))
    return call.algebra.arithmetic(time, "+", length)


def _add_months(call: _Call) -> Value:
    time, months = call.values()
    length = constants.interval(Offset(months=call.whole_number(months, 12_000_000), interval=True))
    return call.algebra.arithmetic(call.algebra.cast(time, "date"), "+", length)


def _time_difference(call: _Call) -> Value:
    """Spark's are (end, start) in days, and (unit, start, end) in whole units that have passed.

    With the unit in quotes it is DuckDB's, which counts how often a new unit begins.
    """
    algebra = call.algebra
    if len(call.nodes) == 2:
        return call.apply("-", *(algebra.cast(value, "date") for value in call.values()))
    start, end = call.values(1)
    if call.nodes[0].is_string:
        unit = call.unit(0, [*MONTHS_IN, *list(SECONDS_IN)[1:]])
        return call.apply("-", *(algebra.add("periods", time, detail=unit) for time in (end, start)))
    unit = call.unit(0, list(SECONDS_IN))
    return call.apply("div", algebra.add("elapsed", end, start), constants.seconds(SECONDS_IN[unit]))


def _unix_timestamp(call: _Call) -> Value:
    return call.apply("cast", call.algebra.cast(call.values()[0], "timestamp"), detail="bigint")


_FORMS = {
    **{name: _plain(name) for name in ("abs", "floor", "ceil", "lower", "upper", "length", "negative")},
    **{name: _plain(name, detail=" ") for name in ("ltrim", "rtrim")},
    **{name: _plain("extract", detail=_UNIT_NAMES.get(name, name)) for name in (*list(FIELDS)[:7], "epoch")},
    **{
        name: _plain("extract", detail=_UNIT_NAMES[name])
        for name in _UNIT_NAMES
        if name.startswith(("dayof", "week"))
    },
    **{name: _cast(kind) for name, kind in _CASTS.items()},
    **dict.fromkeys(("coalesce", "nvl", "ifnull"), _Form(1, _MANY, _coalesce)),
    **dict.fromkeys(("substring", "substr"), _Form(2, 3, _substring)),
    **dict.fromkeys(("date_add", "dateadd"), _days_from("+")),
    **dict.fromkeys(("datediff", "date_diff"), _Form(2, 3, _time_difference)),
    **dict.fromkeys(("now", "current_timestamp"), _Form(0, 0, lambda call: call.reader.now)),
    "current_date": _Form(0, 0, lambda call: call.apply("cast", call.reader.now, detail="date")),
    "add_months": _Form(2, 2, _add_months),
    "ceiling": _plain("ceil"),
    "char_length": _plain("length"),
    "concat": _Form(1, _MANY, lambda call: call.apply("concat", *call.values())),
    "date_part": _Form(2, 2, _date_part),
    "date_sub": _days_from("-"),
    "date_trunc": _Form(2, 2, _date_trunc),
    "greatest": _extreme("greatest", ">"),
    "if": _plain("if", 3),
    "isnan": _Form(1, 1, _is_nan),
    "isnull": _plain("is null"),
    "least": _extreme("least", "<"),
    "left": _Form(2, 2, _left),
    "mod": _plain("%", 2),
    "nullif": _Form(2, 2, _null_if),
    "right": _Form(2, 2, _right),
    "round": _Form(1, 2, _round),
    "timestampadd": _Form(3, 3, _add_units),
    "timestampdiff": _Form(3, 3, _time_difference),
    "trunc": _Form(2, 2, _trunc),
    "try_divide": _of_values(2, lambda algebra, *values: algebra.add("/", *values, is_try=True)),
    "unix_timestamp": _Form(1, 1, _unix_timestamp),
    "weekday": _plain("extract", detail="weekday"),
}
