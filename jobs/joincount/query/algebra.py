"""SQL's operators as formulas. What can be said with fewer functions is, so that the workers need few."""

from collections.abc import Callable

from joincount.query import constants
from joincount.query.condition import (
    BOTH,
    FALSE,
    MIRRORED,
    NEGATED,
    NULL,
    NULL_SAFE,
    TRUE,
    Constant,
    Operand,
    Value,
)
from joincount.query.formulas import Formulas, spelled


def is_mixed(*values: Value) -> bool:
    tables = {value.table for value in values if isinstance(value, Operand)}
    return BOTH in tables or tables >= {0, 1}


class Algebra:
    def __init__(self, formulas: Formulas) -> None:
        self.formulas, self.add = formulas, formulas.add

    def column(self, value: Value) -> Operand:
        return value if isinstance(value, Operand) else self.add("value", value, text=spelled(value))

    def arithmetic(self, left: Value, operator: str, right: Value) -> Value:
        if constant := constants.folded(left, operator, right):
            return constant
        text = f"{spelled(left)} {operator} {spelled(right)}"
        if operator == "+" and isinstance(left, Constant) and left.offset:
            left, right = right, left
        length = constants.negative(right) if operator == "-" else right
        if operator in ("+", "-") and isinstance(length, Constant) and length.offset and not is_mixed(left):
            return self.add("shift", left, detail=length.offset, text=text)
        is_by_interval = operator == "/" and isinstance(right, Constant) and right.offset
        return self.add(operator, self._as_elapsed(left) if is_by_interval else left, right)

    def negative(self, value: Value) -> Value:
        return constants.negative(value) or self.add("negative", value, text=f"-({spelled(value)})")

    def cast(self, value: Value, name: str, is_try: bool = False) -> Operand:
        text = f"{'try_cast' if is_try else 'cast'}({spelled(value)} as {name})"
        return self.add("cast", value, detail=name, is_try=is_try, text=text)

    def compare(self, left: Value, operator: str, right: Value) -> Value:
        if NULL in (left, right):
            return NULL
        if isinstance(left, Constant) and isinstance(right, Operand):
            left, operator, right = right, MIRRORED[operator], left
        if isinstance(right, Constant) and right.offset:
            left = self._as_elapsed(left)
        left = self.column(left)
        if is_mixed(left) or is_mixed(right) or (operator == "=" and is_mixed(left, right)):
            return self.add(operator, left, right)
        text = f"{spelled(left)} {operator} {spelled(right)}"
        return self.add(operator, self.with_offset(left), self.with_offset(right), text=text)

    def _as_elapsed(self, value: Value) -> Value:
        """Two dates differ by a number in DuckDB and by an interval in Spark, so they do by either here."""
        formula = self.formulas.of(value)
        if formula and formula.function == "abs":
            return self.add("abs", self._as_elapsed(formula.arguments[0]))
        if formula and formula.function == "-" and not any(a.offset for a in formula.arguments):
            return self.add("elapsed", *formula.arguments)
        return value

    def with_offset(self, value: Value) -> Value:
        """`x + 5` as x with an offset, which is compared exactly and never overflows."""
        formula = self.formulas.of(value)
        if not formula or formula.function not in ("+", "-", "shift"):
            return value
        first, last = formula.arguments[0], formula.arguments[-1]
        if formula.function == "+" and isinstance(first, Constant):
            first, last = last, first
        if formula.function == "shift":
            offset = formula.detail
        else:
            offset = constants.offset_of(
                (constants.negative(last) or NULL) if formula.function == "-" else last
            )
        return first._replace(offset=offset) if offset and isinstance(first, Operand) else value  # type: ignore[arg-type]

    def among(self, value: Value, choices: list[Value]) -> Value:
        """IN. Constants of one form are looked up together."""
        by_form: dict[str, list[Constant]] = {}
        tests = []
        for choice in choices:
            if (
                isinstance(choice, Constant)
                and choice.form not in ("null", "interval")
                and not is_mixed(value)
            ):
                by_form.setdefault(choice.form, []).append(choice)
            else:
                tests.append(self.compare(value, "=", choice))
        tests += [self.add("in", self.with_offset(self.column(value)), *alike) for alike in by_form.values()]
        return self.joined("or", tests or [FALSE])

    def joined(self, function: str, parts: list[Value]) -> Value:
        """By AND or by OR."""
        flat = list(dict.fromkeys(inner for part in parts for inner in self.parts_of(function, part)))
        return flat[0] if len(flat) == 1 else self.add(function, *flat)

    def parts_of(self, function: str, value: Value) -> tuple[Value, ...]:
        formula = self.formulas.of(value)
        return formula.arguments if formula and formula.function == function else (value,)

    def negation(self, value: Value) -> Value:
        """Across the tables it goes inwards, to the comparisons."""
        formula = self.formulas.of(value)
        if formula and formula.function == "not":
            return formula.arguments[0]
        if formula and is_mixed(value) and formula.function in NEGATED:
            return self.compare_as_they_are(
                formula.arguments[0], NEGATED[formula.function], formula.arguments[1]
            )
        if formula and is_mixed(value) and formula.function in ("and", "or"):
            dual = "or" if formula.function == "and" else "and"
            return self.joined(dual, list(map(self.negation, formula.arguments)))
        return {TRUE: FALSE, FALSE: TRUE}.get(value) or self.add("not", value)  # type: ignore[arg-type]

    def compare_as_they_are(self, left: Value, operator: str, right: Value) -> Value:
        if operator == "=":  # whose sides have no offsets
            left, right = self._without_offset(left), self._without_offset(right)
        return self.add(operator, left, right)

    def _without_offset(self, value: Value) -> Value:
        if not isinstance(value, Operand) or not (offset := value.offset):
            return value
        amount = (
            constants.interval(offset)
            if offset.interval
            else Constant("double" if offset.double else "decimal", offset.amount)
        )
        return self.arithmetic(value._replace(offset=None), "+", amount)

    def is_null(self, value: Value) -> Operand:
        return self.add("is null", value, text=f"{spelled(value)} is null")

    def null_safe_equal(self, left: Value, right: Value) -> Value:
        if is_mixed(left, right):
            return self.add(NULL_SAFE, left, right)
        nulls: list[Value] = [self.is_null(left), self.is_null(right)]
        return self.add(
            "if", self.joined("or", nulls), self.joined("and", nulls), self.compare(left, "=", right)
        )

    def chain(
        self, name: str, values: list[Value], replaces: Callable[[Value, Value], Value], text: str
    ) -> Value:
        """The first value, unless a later one replaces the one so far: coalesce, least or greatest."""
        chosen = values[0]
        for place, value in enumerate(values[1:], 2):
            its_text = text if place == len(values) else None
            chosen = self.add("if", replaces(chosen, value), value, chosen, detail=name, text=its_text)
        return chosen
