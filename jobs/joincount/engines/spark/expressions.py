"""Formulas as Columns, so that they mean what the session says. No text of the user's is parsed again."""

import operator
from collections.abc import Callable
from datetime import timedelta
from decimal import Decimal
from functools import reduce

from pyspark.sql import Column, types
from pyspark.sql import functions as sf

from joincount.engines.spark.dataframes import SparkTable
from joincount.query.condition import Constant, Operand, Value
from joincount.query.formulas import COMPARISONS, Formula, Formulas
from joincount_udfs.encode.expressions.clocks import MONTHS_IN, SECONDS_IN
from joincount_udfs.encode.times import DAY
from joincount_udfs.model.datatypes import Offset
from joincount_udfs.model.errors import InputError, quoted

_OPERATORS: dict[str, Callable[..., Column]] = {
    **{"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le},
    **{">": operator.gt, ">=": operator.ge, "in": lambda value, *choices: value.isin(*choices)},
    **{"+": operator.add, "-": operator.sub, "elapsed": operator.sub, "*": operator.mul, "%": operator.mod},
    **{"and": operator.and_, "or": operator.or_, "not": operator.invert, "is null": sf.isnull},
    "value": lambda value: value,
}
_NEVER_FAILING = (*COMPARISONS, "and", "or", "not", "is null", "if", "value", "like", "lower", "upper")
_LONGEST_INTERVAL = 2**63 // 10**6  # seconds


class Translator:
    """For the formulas of one table. A function that is not named here has Spark's name already."""

    def __init__(self, formulas: Formulas, table: SparkTable) -> None:
        self.formulas, self.table = formulas, table
        self._columns: dict[Value, Column] = {}

    def column(self, value: Value) -> Column:
        if value not in self._columns:
            self._columns[value] = self._translated(value)
        return self._columns[value]

    def has_type(self, value: Value, kind: type[types.DataType]) -> bool:
        if isinstance(value, Constant) and value.form in ("decimal", "double"):
            return False  # `kind` is never one of these, so spare the call to Spark
        if isinstance(value, Operand) and not (value.id.is_computed or value.offset):
            return isinstance(self.table.spark_field(value.column).dataType, kind)
        return isinstance(self.table.type_of(self.column(value)), kind)

    def may_fail(self, value: Value) -> bool:
        under = self.formulas.needed_by([value] if isinstance(value, Operand) else []).values()
        return any(not (formula.function in _NEVER_FAILING or formula.is_try) for formula in under)

    def _translated(self, value: Value) -> Column:
        if isinstance(value, Constant):
            return _literal(value)
        if value.offset:
            return self._shifted(value._replace(offset=None), value.offset)
        formula = self.formulas.of(value)
        return self._applied(formula) if formula else self.table.column(value.column)

    def _applied(self, formula: Formula) -> Column:
        function, values, detail, is_try = formula
        if function in ("and", "or"):  # Spark stops at the first part that decides
            return reduce(_OPERATORS[function], map(self.column, sorted(values, key=self.may_fail)))
        if function == "if" and detail:
            return sf.call_function(str(detail), *map(self.column, self._chained(formula)))
        if isinstance(detail, Offset):
            return self._shifted(values[0], detail)
        if function in ("+", "-"):
            return self._sum(function, *values)
        columns = list(map(self.column, values))
        if function == "/":
            if self.has_type(values[1], types.DayTimeIntervalType):
                columns = [_seconds(column).cast("double") for column in columns]
            return sf.try_divide(*columns) if is_try else columns[0] / columns[1]
        if function in _OPERATORS:
            return _OPERATORS[function](*columns)
        if detail is None or (detail == " " and function.endswith("trim")):
            return sf.call_function(function, *columns)
        if is_try:  # a cast, for which Spark 3.5 has only SQL. Both the name and the type are ours
            return sf.expr(f"try_cast({self.table.add(columns[0])} as {detail})")
        return self._with_detail(function, values[0], str(detail))

    def _chained(self, last: Formula) -> list[Value]:
        """The arguments of a coalesce, least or greatest. Spark is slow to analyse them two by two."""
        later, link = [], last
        while True:
            _, value, chosen = link.arguments
            later.append(value)
            earlier = self.formulas.of(chosen)
            if not (earlier and earlier.is_call("if", str(last.detail))):
                return [chosen, *reversed(later)]
            link = earlier

    def _with_detail(self, function: str, value: Value, detail: str) -> Column:
        column = self.column(value)
        if function == "cast":
            return column.cast(detail)
        if function == "round":
            return sf.round(column, int(detail))
        if function == "like":
            return sf.like(column, sf.lit(detail[1:]), sf.lit(detail[0]))
        if function == "extract":
            return self._field(value, detail)
        if function == "periods":
            return self._periods(value, detail)
        return sf.call_function(function, sf.lit(detail), column)  # date_trunc, and the trims

    def _sum(self, function: str, left: Value, right: Value) -> Column:
        first, second = self.column(left), self.column(right)
        if self.has_type(left, types.DateType):
            if self.has_type(right, types.DateType) and function == "-":
                return sf.datediff(first, second)
            if self.has_type(right, types.IntegralType):  # Spark takes no bigint for days
                second = second.cast("int")
        product = self.formulas.of(right)
        length = product.arguments[-1] if product and product.function == "*" else None
        if product and isinstance(length, Constant) and length.offset and length.offset.has_fixed_hours:
            return self._elapsed_since(left, length.offset, self.column(product.arguments[0]))
        return _OPERATORS[function](first, second)

    def _shifted(self, value: Value, offset: Offset) -> Column:
        column = self.column(value)
        if not offset.interval:
            amount = _literal(Constant("double" if offset.double else "decimal", offset.amount))
            is_whole = self.has_type(value, types.IntegralType)  # in a comparison it never overflows
            return (column.cast("decimal(20, 0)") if is_whole else column) + amount
        if offset.has_fixed_hours:
            return self._elapsed_since(value, offset, sf.lit(1))
        if offset.months:
            column += sf.make_ym_interval(months=sf.lit(offset.months))
        if not Decimal(offset.amount):
            return column
        length = _duration(offset)
        return column + (length if offset.has_clock else length.cast("interval day"))

    def _elapsed_since(self, time: Value, unit: Offset, times: Column) -> Column:
        """As timestampadd has it: days follow the calendar, but 24 hours are not a day."""
        column = self.column(time)
        column = column if self.has_type(time, types.TimestampNTZType) else column.cast("timestamp")
        months, days = (times * amount for amount in (unit.months, unit.days))
        seconds = times * _literal(Constant("decimal", f"{Decimal(unit.amount) - unit.days * DAY:.6f}"))
        return column + sf.make_interval(months=months.cast("int"), days=days.cast("int"), secs=seconds)

    def _field(self, value: Value, field: str) -> Column:
        column = self.column(value)
        if field == "epoch":
            return self._epoch(value).cast("double")
        if field in ("second", "weekday"):
            return sf.call_function(field, column)
        return sf.date_part(sf.lit({"exact second": "second", "isodow": "dow_iso"}.get(field, field)), column)

    def _epoch(self, value: Value) -> Column:
        column = self.column(value)
        if self.has_type(value, types.DayTimeIntervalType):
            return _seconds(column)
        if self.has_type(value, types.TimestampType):
            return sf.unix_micros(column) / 10**6
        return _seconds(column.cast("timestamp_ntz") - sf.lit("1970-01-01").cast("timestamp_ntz"))

    def _periods(self, value: Value, unit: str) -> Column:
        """How many times the unit has begun, which is DuckDB's way to count a difference."""
        column = self.column(value)
        if unit in MONTHS_IN:
            return sf.floor((sf.year(column) * 12 + sf.month(column) - 1) / MONTHS_IN[unit])
        if unit == "day":
            return sf.unix_date(column.cast("date")).cast("bigint")
        is_instant = self.has_type(value, types.TimestampType)
        seconds = sf.unix_seconds(sf.date_trunc(unit, column)) if is_instant else self._epoch(value)
        return sf.floor(seconds / SECONDS_IN[unit]).cast("bigint")


def _literal(constant: Constant) -> Column:
    form, text, offset, folded_from = constant
    if folded_from:
        left, function, right = folded_from
        if "." in text or -(2**31) <= int(text) < 2**31:  # or else it would overflow on the way
            return _OPERATORS[function](_literal(left), _literal(right))
    if offset:
        if offset.months:
            raise InputError(f"the interval {quoted(text)} has no fixed length; add it to one time instead")
        return _duration(offset)
    if form == "decimal":
        if "." not in text and -(2**63) <= int(text) < 2**63:
            return sf.lit(int(text))
        _, digits, exponent = Decimal(text).as_tuple()
        form = f"decimal({max(len(digits), -int(exponent))}, {-int(exponent)})"
    if form == "null":
        return sf.lit(None)
    if form == "uuid":
        return sf.lit(text.strip().lower())
    return sf.lit(text) if form == "text" else sf.lit(text).cast(form)


def _duration(offset: Offset) -> Column:
    microseconds = Decimal(offset.amount) * 10**6
    if microseconds != int(microseconds) or abs(Decimal(offset.amount)) > _LONGEST_INTERVAL:
        raise InputError(f"Spark has no interval of {offset.amount} seconds; it counts whole microseconds")
    return sf.lit(timedelta(microseconds=int(microseconds)))


def _seconds(duration: Column) -> Column:
    return duration.cast("interval second").cast("decimal(19, 6)")
