"""A difference, as plain comparisons of one operand of each table that give the same answer."""

import math
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import TypeAlias

from joincount.planning.binding import Binder
from joincount.query import constants
from joincount.query.algebra import Algebra
from joincount.query.condition import (
    BOTH,
    MIRRORED,
    NULL,
    Comparison,
    Constant,
    Operand,
    Value,
)
from joincount.query.differences import Difference, Move, difference_of
from joincount_udfs.model.datatypes import TIMES, Family
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.formulas import Threshold
from joincount_udfs.model.plan import T1
from joincount_udfs.read.typed import kind_of

_Test: TypeAlias = tuple[str, Value]  # an operator and a limit
_Operation: TypeAlias = tuple[str, Value, bool]  # as in Threshold, with its argument
_OPERATIONS = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}


class _NotExactError(Exception):
    """A function cannot be undone without changing the answer for some value."""


class Mover:
    def __init__(self, binder: Binder) -> None:
        self.binder, self.formulas, self.algebra = binder, binder.formulas, Algebra(binder.formulas)

    def moved(self, comparisons: Sequence[Comparison]) -> tuple[Comparison, ...]:
        found = []
        for comparison in comparisons:
            difference = difference_of(comparison, self.formulas) if comparison.left.table == BOTH else None
            if not difference:
                found.append(comparison)
                continue
            tested, tests = self._tests(comparison, difference)
            for operator, limit in tests:
                bound = self.algebra.with_offset(limit)
                assert isinstance(bound, Operand)
                sides = (
                    (tested, operator, bound) if tested.table == T1 else (bound, MIRRORED[operator], tested)
                )
                found.append(Comparison(*sides, comparison.unless))
        return tuple(found)

    def _family(self, value: Value) -> Family:
        return kind_of(self.binder.type_of(value)).family

    def _tests(self, comparison: Comparison, difference: Difference) -> tuple[Operand, list[_Test]]:
        values = [
            difference.tested,
            *(move.partner for move in difference.moves if move.partner),
            difference.limit,
        ]
        if Family.NULL in (
            self._family(comparison.left),
            self._family(difference.limit),
        ):  # a column has no values, so nothing passes
            other = next(leaf for leaf in difference.leaves if leaf.table != difference.tested.table)
            return difference.tested, [("<", self.algebra.add("+", other, NULL))]
        try:
            if not {Family.DOUBLE, Family.FLOAT} & set(map(self._family, values)):
                return self._exactly(difference)
        except _NotExactError:
            pass
        try:
            return self._by_search(difference)
        except _NotExactError:
            raise InputError(
                f"the test of {comparison.left.id.label} cannot be moved across exactly with these types. "
                "Compare the difference itself, as in t2.x - t1.x <= 3600 or "
                "t2.ts - t1.ts <= interval 1 hour, or, for a quotient of decimals, cast them to double"
            ) from None

    # Exact numbers and times: each function is undone on the limit, from the outside in.

    def _exactly(self, difference: Difference) -> tuple[Operand, list[_Test]]:
        tested, moves = self._without_idle_cast(difference.tested), list(difference.moves)
        first = moves[0]
        assert first.partner
        partner = (
            self._without_idle_cast(first.partner) if isinstance(first.partner, Operand) else first.partner
        )
        tests = [(difference.operator, difference.limit)]
        for inner, move in reversed(list(pairwise(moves))):
            tests = [undone for test in tests for undone in self._undo(move, inner.result, *test)]
        if self._family(first.result) == Family.DURATION and self._family(tested) in TIMES:
            tested, partner = self._on_one_clock(tested, partner, [limit for _, limit in tests])
        first = first._replace(partner=partner)
        return tested, [undone for test in tests for undone in self._undo(first, tested, *test, is_last=True)]

    def _without_idle_cast(self, operand: Operand) -> Operand:
        """So that `datediff(t2.day, t1.day)` and `t2.day < t1.day` are one range."""
        cast = self.formulas.cast_to_date(operand)
        return cast if cast and self._family(cast) == Family.DATE else operand

    def _on_one_clock(self, tested: Operand, partner: Value, limits: list[Value]) -> tuple[Operand, Value]:
        """As `elapsed` in encode/expressions/signatures.py takes them."""
        families = {self._family(tested), self._family(partner)}
        if families == {Family.INSTANT} and not self.binder.semantics.zone:
            return tested, partner
        are_offsets = all(isinstance(limit, Constant) for limit in limits)
        kept = (Family.TIMESTAMP, Family.DATE) if are_offsets else (Family.TIMESTAMP,)
        return (
            tested if self._family(tested) in kept else self.algebra.cast(tested, "timestamp_ntz"),
            partner if self._family(partner) in kept else self.algebra.cast(partner, "timestamp_ntz"),
        )

    def _undo(
        self, move: Move, inner: Operand, operator: str, limit: Value, is_last: bool = False
    ) -> list[_Test]:
        """From a test of the move's result to tests of `inner`, which it is applied to."""
        function, partner, result = move.function, move.partner, self._family(move.result)
        if function == "abs":
            return [(operator, limit), (MIRRORED[operator], self._negative(limit))]
        if function == "negative":
            return [(MIRRORED[operator], self._negative(limit))]
        if function == "extract":
            if self._family(inner) != Family.DURATION:
                raise _NotExactError
            return [(operator, constants.seconds(_amount(limit)))]
        assert partner
        if function in ("*", "/", "div"):
            return [self._unscaled(move, inner, operator, limit)]
        if result == Family.DOUBLE or (result == Family.INSTANT and self.binder.semantics.zone):
            raise _NotExactError
        if isinstance(limit, Constant) and limit.offset:
            limit = constants.seconds(_amount(limit))
        if function == "+":
            return [(operator, self._sum(limit, "-", partner, False))]
        if move.is_second:
            return [(MIRRORED[operator], self._sum(partner, "-", limit, is_last))]
        return [(operator, self._sum(partner, "+", limit, is_last))]

    def _sum(self, left: Value, operator: str, right: Value, is_last: bool) -> Value:
        is_offset = is_last and isinstance(right, Constant)
        are_numbers = {self._family(left), self._family(right)} <= {Family.INTEGER, Family.DECIMAL}
        if is_offset or not are_numbers or constants.folded(left, operator, right):
            return self.algebra.arithmetic(left, operator, right)
        return self.algebra.add(operator, left, right, detail="exact")

    def _negative(self, value: Value) -> Value:
        if isinstance(value, Constant) or self._family(value) != Family.INTEGER:
            return self.algebra.negative(value)
        return self.algebra.negative(self.algebra.cast(value, "bigint"))

    def _unscaled(self, move: Move, inner: Operand, operator: str, limit: Value) -> _Test:
        assert move.partner
        factor, wanted = Fraction(_amount(move.partner)), Fraction(_amount(limit))
        kind, result = kind_of(self.binder.type_of(inner)), self._family(move.result)
        scale = 9 if kind.family == Family.DOUBLE else kind.scale  # of an epoch
        if factor <= 0:
            raise _NotExactError
        if move.function == "div":
            operator, wanted = _before_truncation(operator, wanted)
        elif move.function == "*" and result == Family.DOUBLE:
            raise _NotExactError
        elif move.function == "/":
            # Rounding a quotient to a double changes nothing unless two possible quotients are that close.
            is_coarse = abs(wanted.numerator) * factor < 2**50 // 10 ** min(scale, 6)
            if result != Family.DOUBLE or factor.denominator != 1 or not is_coarse:
                raise _NotExactError
        exact = wanted / factor if move.function == "*" else wanted * factor
        ticks = (math.floor if operator in ("<=", ">") else math.ceil)(exact * 10**scale)
        while scale and not ticks % 10:  # a finer offset than is needed would widen the comparison
            ticks, scale = ticks // 10, scale - 1
        amount = Decimal(f"{ticks}e-{scale}")
        return operator, constants.seconds(amount) if kind.family == Family.DURATION else constants.number(
            amount
        )

    # Floating-point numbers: each row of the other table searches for its bound; see thresholds.py.

    def _by_search(self, difference: Difference) -> tuple[Operand, list[_Test]]:
        tested: Value = difference.tested
        moves, is_negated, has_abs = list(difference.moves), False, False
        if (
            self._family(moves[0].result) == Family.INTEGER
            and moves[0].function in ("+", "-")
            and moves[0].partner
        ):
            tested = self.algebra.add("exact double", tested)
            moves[0] = moves[0]._replace(partner=self.algebra.add("exact double", moves[0].partner))
        elif self._family(moves[0].result) not in (Family.DOUBLE, Family.FLOAT):
            raise _NotExactError
        chain: list[_Operation] = []
        for move in moves:
            family = self._family(move.result)
            is_rounded = family in (Family.DOUBLE, Family.FLOAT) or not chain
            if move.function == "abs":
                has_abs = True
            elif (has_abs and move.function not in ("*", "/")) or (
                move.function != "negative" and not (is_rounded and move.function in _OPERATIONS)
            ):  # those two may as well come before it
                raise _NotExactError
            elif move.reverses:
                is_negated = not is_negated
                chain = _for_the_negative(chain)
            if move.partner:
                chain.append(
                    (
                        "add" if move.reverses else _OPERATIONS[move.function],
                        move.partner,
                        family == Family.FLOAT,
                    )
                )
        if is_negated and has_abs:  # then the sign makes no difference
            chain = _for_the_negative(chain)
        elif is_negated:
            tested = self.algebra.negative(self.algebra.cast(tested, "double"))
        if self._family(difference.limit) not in (
            Family.INTEGER,
            Family.DECIMAL,
            Family.DOUBLE,
            Family.FLOAT,
        ):
            raise _NotExactError
        operations, partners, are_single = zip(*chain, strict=True)
        threshold, tests = Threshold(operations, are_single, difference.operator), []
        for is_mirrored in (False, True) if has_abs else (False,):
            name = (
                f"{'a lower' if is_mirrored else 'the'} bound of {difference.moves[-1].result.column.strip()}"
            )
            detail = threshold._replace(is_mirrored=is_mirrored)
            bound: Value = self.algebra.add("bound", *partners, difference.limit, detail=detail, text=name)
            tests.append(("<=" if difference.operator[0] == "<" and not is_mirrored else ">=", bound))
        assert isinstance(tested, Operand)
        return tested, tests


def _for_the_negative(chain: list[_Operation]) -> list[_Operation]:
    """What gives the negative of the result, from the negative of the tested value."""
    opposites = {"add": "subtract", "subtract": "add"}
    return [(opposites.get(name, name), partner, is_single) for name, partner, is_single in chain]


def _amount(value: Value) -> Decimal:
    if (amount := constants.amount_of(value)) is None:
        raise _NotExactError
    return amount


def _before_truncation(operator: str, limit: Fraction) -> tuple[str, Fraction]:
    """From a test of a quotient that is cut off towards zero to one of the true quotient."""
    if operator[0] == "<":
        most = math.floor(limit) if operator == "<=" else math.ceil(limit) - 1
        return ("<", Fraction(most + 1)) if most >= 0 else ("<=", Fraction(most))
    least = math.ceil(limit) if operator == ">=" else math.floor(limit) + 1
    return (">=", Fraction(least)) if least > 0 else (">", Fraction(least - 1))
