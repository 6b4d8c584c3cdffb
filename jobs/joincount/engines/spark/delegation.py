"""Hands a query's expressions and filters to Spark, wherever they are of one DataFrame.

    before    lower(t1.mail) = t2.mail and t2.n <> 0 and t1.limit > t2.total / t2.n
    after     t1."lower(mail)" = t2.mail and t1.limit > t2."total / n"
              with t1.select("*", lower(mail)) and t2.where(n <> 0).select("*", total / n)

Where rows have to stay, a filter becomes a column of booleans. An expression that may fail is then computed
only for the rows that pass it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from pyspark.sql import types

from joincount.engines.spark.dataframes import SparkTable
from joincount.engines.spark.expressions import Translator
from joincount.query.algebra import Algebra
from joincount.query.condition import BOTH, NULL, TRUE, Operand, Restriction, Value
from joincount.query.query import Aggregate, Query
from joincount_udfs.model.datatypes import caseless
from joincount_udfs.model.plan import T1, T2

T = TypeVar("T")


def delegated(query: Query, frames: Mapping[int, SparkTable], is_self_join: bool) -> Query:
    """`frames` are by their numbers. They gain the columns that the result names."""
    keeps_t1 = query.needs_unmatched_rows
    if is_self_join and (keeps_t1 or not query.condition.restrictions):  # so that it is read just once
        delegator = _Delegator(query, dict.fromkeys(frames, frames[T1]), filtered=())
        query = delegator.query()
        frames[T2].follow(frames[T1])
        return query
    return _Delegator(query, frames, filtered=[T2] if keeps_t1 else [T1, T2]).query()


class _Delegator:
    def __init__(self, query: Query, frames: Mapping[int, SparkTable], filtered: Sequence[int]) -> None:
        self.asked, self.formulas, self.algebra = query, query.formulas, Algebra(query.formulas)
        self.frames, self.filtered = frames, filtered
        self.translators = {number: Translator(query.formulas, frame) for number, frame in frames.items()}
        self.taken = {*query.columns(T1), *query.columns(T2)}
        self.counting: dict[int, list[Value]] = {}  # of each table, the tests that a row passes if it counts

    def query(self) -> Query:
        query, condition = self.asked, self.asked.condition
        restrictions = [one for one in condition.restrictions if one.operand.table not in self.frames]
        for table in self.frames:
            restrictions += self._filter(table)
        # Such a column has no open end, and the filter that says so is about to go.
        filled = {*condition.required, *query.said_to_be_filled}
        ends = [one for test in condition.range if test.unless for one in test.operands if one.id in filled]
        condition = condition._replace(
            restrictions=(), filled=tuple(one._replace(offset=None) for one in ends)
        )

        grouped = self.counting.get(T1, []) if query.drops_unmatched else self._tests(query.where)
        return query._replace(
            condition=_changed(condition, self._compared)._replace(restrictions=tuple(restrictions)),
            aggregates=tuple(map(self._aggregate, query.aggregates)),
            by=tuple(self._stored(label, grouped) for label in query.by),
            where=self._as_one(query.where, []),
            presentation=_changed(query.presentation, lambda one: None if one.table in self.frames else one),
        )

    def _filter(self, table: int) -> tuple[Restriction, ...]:
        """What remains of the condition's filters on it."""
        condition = self.asked.condition
        own = [one for one in condition.restrictions if one.operand.table == table]
        stored = (Operand(*one) for one in condition.required if one.table == table and not one.is_computed)
        counting = [self.algebra.negation(self.algebra.is_null(column)) for column in stored]
        counting += self._tests(self.asked.where) if table == T1 else []
        if own and table in self.filtered:
            test = self._guarded(self._all_of(own), counting, table)
            self.frames[table].keep_rows(self.translators[table].column(test))
            own = []
        self.counting[table] = counting + self._tests(own)
        return self._as_one(own, counting)

    def _aggregate(self, aggregate: Aggregate) -> Aggregate:
        counting, argument = self.counting.get(T2, []), aggregate.argument
        return aggregate._replace(
            argument=argument and self._stored(argument, counting + self._tests(aggregate.restrictions)),
            restrictions=self._as_one(aggregate.restrictions, counting),
            range=_changed(aggregate.range, self._compared),
        )

    def _tests(self, restrictions: Iterable[Restriction]) -> list[Value]:
        def test_of(restriction: Restriction) -> Value:
            operand, operator, constants = restriction
            is_a_test = operand.id.is_computed and (operator, constants) == ("=", (TRUE,))
            return operand if is_a_test else self.formulas.add(operator, operand, *constants)

        return list(map(test_of, restrictions))

    def _as_one(self, restrictions: Sequence[Restriction], guards: list[Value]) -> tuple[Restriction, ...]:
        """For filters on one table."""
        if not restrictions or restrictions[0].operand.table not in self.frames:
            return tuple(restrictions)
        return (Restriction(self._stored(self._all_of(restrictions), guards), "=", (TRUE,)),)

    def _all_of(self, restrictions: Sequence[Restriction]) -> Operand:
        test = self.algebra.column(self.algebra.joined("and", self._tests(restrictions)))
        return self.formulas.on_table(test, restrictions[0].operand.table)

    def _compared(self, operand: Operand) -> Operand:
        if operand.table != BOTH:
            return self._stored(operand, self.counting.get(operand.table, []))
        for column, formula in self.formulas.needed_by([operand]).items():
            if column.table == BOTH:
                self.formulas.replace_arguments(column, _changed(formula.arguments, self._in_difference))
        return operand

    def _in_difference(self, operand: Operand) -> Operand:
        """So that `datediff(t2.day, t1.day)` and `t2.day < t1.day` stay one range."""
        if operand.table not in self.frames:
            return operand
        cast = self.formulas.cast_to_date(operand)
        is_idle = cast and self.translators[operand.table].has_type(cast, types.DateType)
        return self._compared(cast if cast and is_idle else operand)

    def _stored(self, operand: Operand, guards: list[Value]) -> Operand:
        if operand.table not in self.frames or not operand.id.is_computed:
            return operand
        value = self._guarded(Operand(*operand.id), guards, operand.table)
        frame, name = self.frames[operand.table], caseless(value.column)
        while name in self.taken:
            name += "'"
        if name not in frame.places:
            frame.add(self.translators[operand.table].column(value), name, operand.column.strip())
        return operand._replace(column=name)

    def _guarded(self, value: Operand, guards: list[Value], table: int) -> Operand:
        if not (guards and self.translators[table].may_fail(value)):
            return value
        return self.formulas.add("if", self.algebra.joined("and", guards), value, NULL)


def _changed(tree: T, change: Callable[[Operand], Operand | None]) -> T:
    """Some tuples within tuples, with each operand in them changed."""
    if isinstance(tree, Operand):
        return change(tree)  # type: ignore[return-value]
    if not isinstance(tree, tuple):
        return tree
    make: Any = getattr(tree, "_make", tuple)
    return make(_changed(part, change) for part in tree)  # type: ignore[no-any-return]
