"""From the SQL of a condition to a Condition: each part is a key, a range or a filter, or is refused."""

from collections.abc import Hashable, Iterable, Sequence

from sqlglot import exp

from joincount.query import ranges
from joincount.query.algebra import Algebra, is_mixed
from joincount.query.condition import (
    BOTH,
    MIRRORED,
    NEGATED,
    NEITHER,
    NULL_SAFE,
    TRUE,
    Comparison,
    Condition,
    HasColumn,
    Operand,
    Restriction,
    Value,
)
from joincount.query.differences import difference_of
from joincount.query.expressions import ExpressionReader, conjuncts
from joincount.query.formulas import Formula, Formulas
from joincount.query.scope import Scope
from joincount.query.syntax import Node, RefusalError, Refusals, refusing, syntax_tree
from joincount_udfs.model.plan import T1, T2

FORMS = """A condition is an AND of:
  equalities     lower(t1.mail) = t2.mail, t1.k <=> t2.k
  two ranges     t1.b > t2.b, abs(t1.x - t2.x) <= 5, t2.ts between t1.ts - interval 30 days and t1.ts,
                 t1.day >= t2.opened and (t1.day < t2.closed or t2.closed is null)
  one <>         t1.id <> t2.id
  filters        t2.status in ('paid', 'sent'), or any other predicate on one table"""
_OVERLAP = "t1.start < t2.end and t2.start < t1.end"
_AN_OR = (
    "is an OR across the tables, which only the pairs could answer. Count A, and count B, and subtract "
    f"the count of A and B; or if it means an overlap, write {_OVERLAP}"
)
_TOO_MIXED = (
    "mixes the tables inside one expression. Give each side one table, as in t2.x <= t1.x * 1.01, or use a "
    "difference such as abs(t2.x - t1.x) <= t1.limit"
)
_REWRITES = {
    "if": f"; for greatest(starts) < least(ends), write {_OVERLAP} and t1.start < t1.end and "
    "t2.start < t2.end, with `or ... is null` for an end that may be missing",
    "*": "; for a product of two differences, count t1.x > t2.x and t1.y > t2.y, and then the reverse",
}
TOO_MANY_RANGES = (
    "is more than two ranges. Where one is on a value with few distinct values, make it an equality and "
    "add up the counts; a comparison with a constant is a filter, and any number of those will do"
)


def parse(sql: str, has_column: HasColumn, formulas: Formulas) -> Condition:
    with refusing("--on", FORMS):
        parts = Parts(Scope(has_column, formulas))
        parts.read([syntax_tree(sql, "--on", exp.Condition)])
        return parts.condition(sql)


class Parts:
    """What an AND has, as it is read."""

    def __init__(self, scope: Scope, refusals: Refusals | None = None, constants_table: int = T2) -> None:
        """A test of constants alone, such as 1 = 0, is a filter on `constants_table`."""
        self.constants_table = constants_table
        self.reader, self.formulas, self.algebra = (
            ExpressionReader(scope),
            scope.formulas,
            Algebra(scope.formulas),
        )
        self.refusals = refusals or Refusals()
        self.equalities: list[Comparison] = []
        self.unequal: dict[Comparison, Node] = {}  # the equalities that must fail
        self.ranged: dict[Comparison, Node] = {}
        self.excluded: dict[tuple[Comparison, ...], Node] = {}
        self.restrictions: list[Restriction] = []

    def read(self, trees: Iterable[Node]) -> None:
        for node in (part for tree in trees for part in conjuncts(tree)):
            with self.refusals.noting():
                self.add(self.reader.read(node), node)

    def add(self, test: Value, node: Node, unless: tuple[Operand, ...] = ()) -> None:
        formula = self.formulas.of(test)
        if formula and formula.function == "and":
            for part in formula.arguments:
                self.add(part, node, unless)
        elif formula and is_mixed(test):
            self._add_mixed(formula, node, unless)
        elif is_mixed(test, *unless):
            raise RefusalError(node, _AN_OR)
        elif unless:
            self.add(self.algebra.joined("or", [test, *unless]), node)
        elif formula and formula.restriction and formula.restriction.operand.table != NEITHER:
            self.restrictions.append(formula.restriction)
        elif test != TRUE and not (formula and _is_plainly_true(formula, self.formulas)):
            self.restrictions.append(Restriction(self.of_a_table(test, self.constants_table), "=", (TRUE,)))

    def of_a_table(self, value: Value, table: int = T2) -> Operand:
        """Constants are made a column of `table`."""
        operand = self.algebra.column(value)
        return self.formulas.on_table(operand, table) if operand.table == NEITHER else operand

    def _add_mixed(self, formula: Formula, node: Node, unless: tuple[Operand, ...]) -> None:
        inner = self.formulas.of(formula.arguments[0])
        if formula.function == "or":
            self._add_choices([*formula.arguments, *unless], node)
        elif formula.function in MIRRORED:
            left, right = map(self.algebra.column, formula.arguments)
            self._add_comparison(Comparison(left, formula.function, right, unless), node)
        elif unless:
            raise RefusalError(node, _AN_OR)
        elif formula.function == NULL_SAFE:
            self.equalities.append(self._null_safe(formula, node))
        elif formula.function == "not" and inner and inner.function == NULL_SAFE:
            self.unequal[self._null_safe(inner, node)] = node
        else:
            raise RefusalError(node, _TOO_MIXED)

    def _null_safe(self, formula: Formula, node: Node) -> Comparison:
        operands = sorted(formula.operands, key=lambda operand: operand.table)
        if [operand.table for operand in operands] != [T1, T2]:
            raise RefusalError(node, _TOO_MIXED)
        return Comparison(operands[0], NULL_SAFE, operands[1])

    def _add_choices(self, choices: list[Value], node: Node) -> None:
        """An OR of one test across the tables with others on one table each, which leave its ends open."""
        mixed = [choice for choice in choices if is_mixed(choice)]
        for one in mixed if len(choices) == len(mixed) == 2 else ():
            equality = self.formulas.of(one)
            if equality and equality.function == "=":
                nulls: list[Value] = [self.algebra.is_null(side) for side in equality.arguments]
                if {self.algebra.joined("and", both) for both in (nulls, nulls[::-1])} & set(mixed):
                    self.equalities.append(self._null_safe(equality, node))
                    return
        conjunctions = [self.algebra.parts_of("and", choice) for choice in choices]
        if shared := [part for part in conjunctions[0] if all(part in parts for parts in conjunctions)]:
            rests = [[part for part in parts if part not in shared] or [TRUE] for parts in conjunctions]
            rest = self.algebra.joined("or", [self.algebra.joined("and", parts) for parts in rests])
            self.add(self.algebra.joined("and", [*shared, rest]), node)
            return
        if len(mixed) != 1:
            raise RefusalError(node, _AN_OR)
        others = [self.of_a_table(choice) for choice in choices if choice not in mixed]
        by_table = ([other for other in others if other.table == table] for table in (T1, T2))
        self.add(mixed[0], node, tuple(self.formulas.add("or", *alike) for alike in by_table if alike))

    def _add_comparison(self, comparison: Comparison, node: Node) -> None:
        left, operator, right, unless = comparison
        if right.table == BOTH or (left.table, right.table) == (T2, T1):
            comparison = left, operator, right, unless = Comparison(right, MIRRORED[operator], left, unless)
        if left.table == BOTH:
            self._add_difference(comparison, node)
        elif operator == "=" and not unless:
            self.equalities.append(comparison)
        elif operator == "<>" and unless:
            raise RefusalError(node, _AN_OR)
        elif operator == "<>":
            self.unequal[comparison._replace(operator="=")] = node
        else:
            self.ranged |= dict.fromkeys(_as_bounds(comparison), node)

    def _add_difference(self, comparison: Comparison, node: Node) -> None:
        difference = difference_of(comparison, self.formulas)
        if not difference:
            self._add_open_by_coalesce(comparison, node)
            return
        operator = difference.inner_operator
        is_outside = operator == "<>" or (difference.has_abs and operator[0] == ">")
        if (difference.has_abs and operator in ("=", "<>")) or (is_outside and comparison.unless):
            raise RefusalError(node, _AN_OR)
        if is_outside:
            self.excluded[_as_bounds(comparison._replace(operator=NEGATED[comparison.operator]))] = node
        else:
            self.ranged |= dict.fromkeys(_as_bounds(comparison), node)

    def _add_open_by_coalesce(self, comparison: Comparison, node: Node) -> None:
        """`coalesce(t2.closed, t1.day) >= t1.day` is the only other test with both tables on one side."""
        formula, (_, operator, day, unless) = self.formulas.of(comparison.left), comparison
        assert formula
        end = formula.arguments[-1]
        if formula.arguments != (self.algebra.is_null(end), day, end) or is_mixed(end) or unless:
            raise RefusalError(node, _TOO_MIXED + _REWRITES.get(formula.function, ""))
        choices = [self.algebra.compare(end, operator, day)]
        if operator in ("<=", ">=", "="):
            choices.append(self.algebra.is_null(end))
        self.add(self.algebra.joined("or", choices), node)
        self.add(self.algebra.negation(self.algebra.is_null(day)), node)

    def condition(self, text: str) -> Condition:
        """Raises every refusal so far."""
        ranged, unequal = dict(self.ranged), None
        columns = {test.right for test in self.tests_of(ranged)}
        # A <> on the one column of t2 that is compared anyway is two slices, and needs nothing more.
        for equality, node in sorted(self.unequal.items(), key=lambda item: item[0].operator == "="):
            is_apart = columns - {equality.right.id} or self.excluded or equality.operator == NULL_SAFE
            if is_apart and not unequal:
                unequal = equality
            elif equality.operator == NULL_SAFE:
                with self.refusals.noting():
                    raise RefusalError(node, "is a second IS DISTINCT FROM across the tables")
            else:
                ranged[equality._replace(operator="<>")] = node
                columns.add(equality.right.id)
        excluded = next(iter(self.excluded), ())
        with self.refusals.noting():
            if len(self.excluded) > 1 or not ranges.boxes_of(
                self.tests_of(ranged), (), self.tests_of(excluded)
            ):
                nodes = {id(node): node for node in (*ranged.values(), *self.excluded.values())}
                raise RefusalError(" and ".join(node.sql() for node in nodes.values()), TOO_MANY_RANGES)
        self.refusals.raise_any()
        equalities = tuple(dict.fromkeys(self.equalities))
        restrictions = tuple(dict.fromkeys(self.restrictions))
        return Condition(text, equalities, tuple(ranged), restrictions, unequal, excluded)

    def tests_of(self, comparisons: Iterable[Comparison]) -> Sequence[ranges.Test[Hashable, Hashable]]:
        """By columns alone. Some types take more values of t2 than this, and then the planner refuses."""
        tests: list[ranges.Test[Hashable, Hashable]] = []
        for comparison in comparisons:
            difference = difference_of(comparison, self.formulas) if comparison.left.table == BOTH else None
            if not difference:
                tests.append(ranges.Test(comparison.left.id, comparison.operator, comparison.right.id))
                continue
            tested = self.formulas.cast_to_date(difference.tested) or difference.tested
            for operator in ("<=", ">=") if difference.has_abs else (difference.inner_operator,):
                if tested.table == T1:
                    tests.append(ranges.Test(tested.id, operator, (comparison, operator)))
                else:
                    tests.append(ranges.Test((comparison, operator), MIRRORED[operator], tested.id))
        return tests


def _as_bounds(comparison: Comparison) -> tuple[Comparison, ...]:
    operators = ("<=", ">=") if comparison.operator == "=" else (comparison.operator,)
    return tuple(comparison._replace(operator=operator) for operator in operators)


def _is_plainly_true(formula: Formula, formulas: Formulas) -> bool:
    """As 1 = 1 is."""
    left = formulas.of(formula.arguments[0])
    return formula.function == "=" and left == Formula("value", formula.arguments[1:])
