"""Constants, and the arithmetic on them that keeps `t1.b + 60 * 60` a column with an offset."""

from decimal import Decimal, localcontext

from joincount.query.condition import Constant, Value
from joincount_udfs.model.datatypes import Offset

_DIGITS = 2000  # enough for the product of any two constants


def number(amount: Decimal | int) -> Constant:
    return Constant("decimal", format(Decimal(amount), "f"))


def interval(offset: Offset) -> Constant:
    months = f"{offset.months} months " if offset.months else ""
    return Constant("interval", f"{months}{offset.amount} seconds", offset)


def seconds(amount: Decimal | int) -> Constant:
    """Elapsed time, which no calendar changes."""
    return interval(Offset(format(Decimal(amount), "f"), interval=True))


def amount_of(value: Value) -> Decimal | None:
    """Of a number, or of an interval in seconds."""
    if not isinstance(value, Constant) or (value.offset and value.offset.months):
        return None
    if value.offset:
        return Decimal(value.offset.amount)
    return Decimal(value.text) if value.form in ("decimal", "double") else None


def offset_of(value: Value) -> Offset | None:
    if not isinstance(value, Constant):
        return None
    if value.form in ("decimal", "double"):
        return Offset(format(Decimal(value.text), "f"), double=value.form == "double")
    return value.offset


def negative(value: Value) -> Constant | None:
    if isinstance(value, Constant) and value.form in ("decimal", "double"):
        text = value.text[1:] if value.text[0] == "-" else f"-{value.text}"
        return Constant(value.form, text, folded_from=value.folded_from and (number(0), "-", value))
    return folded(value, "*", number(-1))


def folded(left: Value, operator: str, right: Value) -> Constant | None:
    """The result, where it is exact."""
    if not (isinstance(left, Constant) and isinstance(right, Constant)) or operator not in ("+", "-", "*"):
        return None
    if operator == "-":
        opposite = negative(right)
        return opposite and folded(left, "+", opposite)
    with localcontext(prec=_DIGITS):
        if left.form == right.form == "decimal":
            first, second = Decimal(left.text), Decimal(right.text)
            result = number(first + second if operator == "+" else first * second)
            result = result._replace(folded_from=(left, operator, right))
            return result if len(result.text) < _DIGITS // 4 else None
        if operator == "+" and left.offset and right.offset:
            return interval(_sum_of(left.offset, right.offset))
        length, factor = (left, right) if left.offset else (right, left)
        if operator == "*" and length.offset and factor.form == "decimal" and len(factor.text) < 20:
            return _multiple_of(length.offset, Decimal(factor.text))
    return None


def _sum_of(first: Offset, second: Offset) -> Offset:
    return first._replace(
        amount=format(Decimal(first.amount) + Decimal(second.amount), "f"),
        months=first.months + second.months,
        days=first.days + second.days,
        has_clock=first.has_clock or second.has_clock,
    )


def _multiple_of(offset: Offset, factor: Decimal) -> Constant | None:
    months, days = offset.months * factor, offset.days * factor
    if months != int(months) or abs(months) > 12_000_000:
        return None
    amount = format((Decimal(offset.amount) * factor).normalize(), "f")
    has_clock = offset.has_clock or days != int(days)
    return interval(offset._replace(amount=amount, months=int(months), days=int(days), has_clock=has_clock))
