"""What is asked: a condition, some measures over each row's matches, and what a row of the answer is."""

from typing import NamedTuple

from joincount.query.algebra import Algebra
from joincount.query.condition import (
    FALSE,
    NULL_SAFE,
    TRUE,
    ColumnId,
    Comparison,
    Condition,
    Operand,
    Restriction,
)
from joincount.query.formulas import Formulas
from joincount_udfs.model.plan import Per


class Aggregate(NamedTuple):
    """One measure, over the matches that pass its filter."""

    name: str
    function: str  # a key of joincount_udfs.match.measures.DEFINITIONS
    argument: Operand | None = None  # of t2
    restrictions: tuple[Restriction, ...] = ()  # on t2
    range: tuple[Comparison, ...] = ()  # which narrows the condition's
    counts_unmatched: bool = False  # in a left join, it includes the row of nulls that stands for no match


MATCHES = Aggregate("matches", "count")


class Selected(NamedTuple):
    """A column of a SELECT."""

    source: int  # its place among the group's columns and then the measures
    name: str


class Ordered(NamedTuple):
    source: int
    descending: bool
    nulls_first: bool
    column: Operand | None = None  # whose values it has, and so whose order


class Presentation(NamedTuple):
    """What a SELECT does with its groups once they are measured."""

    columns: tuple[Selected, ...]
    order: tuple[Ordered, ...] = ()
    limit: int | None = None


class Query(NamedTuple):
    condition: Condition
    formulas: Formulas
    per: Per = Per.TOTAL
    aggregates: tuple[Aggregate, ...] = (MATCHES,)
    is_number: bool = False  # the answer is the count alone, and not a table
    by: tuple[Operand, ...] = ()  # the columns of t1 that tell groups apart
    names: tuple[str | None, ...] = ()  # that those have in the answer, where they were given one
    where: tuple[Restriction, ...] = ()  # the WHERE of a left join: a row of t1 that fails it is in no group
    drops_unmatched: bool = False  # as in an inner join, a key or group without a match is left out
    is_rolling: bool = False  # every measure has a window, and nothing is wanted of the condition's own
    presentation: Presentation | None = None
    keep: tuple[str, ...] = ()  # the columns of t1 that an answer per row has, if not all

    @property
    def ranged(self) -> list[Comparison]:
        """Those of the condition and of every measure."""
        narrowing = (comparison for aggregate in self.aggregates for comparison in aggregate.range)
        return list(dict.fromkeys([*self.condition.range, *self.condition.excluded, *narrowing]))

    @property
    def restrictions(self) -> list[Restriction]:
        of_measures = (restriction for aggregate in self.aggregates for restriction in aggregate.restrictions)
        return list(dict.fromkeys([*self.condition.restrictions, *self.where, *of_measures]))

    @property
    def arguments(self) -> list[Operand]:
        return list(dict.fromkeys(aggregate.argument for aggregate in self.aggregates if aggregate.argument))

    @property
    def operands(self) -> list[Operand]:
        """Not those inside expressions."""
        comparisons = [*self.condition.equated, *self.ranged]
        compared = [operand for one in comparisons for operand in (*one.operands, *one.unless)]
        filtered = [restriction.operand for restriction in self.restrictions]
        return list(dict.fromkeys([*compared, *filtered, *self.condition.filled, *self.arguments, *self.by]))

    def columns(self, table: int) -> list[str]:
        """Those that have to be read."""
        return [column.name for column in self.formulas.stored_under(self.operands) if column.table == table]

    @property
    def shows_rows(self) -> bool:
        return self.per == Per.ROW

    @property
    def shown_keys(self) -> list[Operand]:
        """Those of t1 that the answer lists, apart from `by`."""
        return [equality.left for equality in self.condition.equalities if self.per == Per.KEY]

    @property
    def needs_unmatched_rows(self) -> bool:
        """Whether a row of t1 matters to the answer even if it has no match."""
        return self.per != Per.TOTAL and not self.drops_unmatched

    @property
    def said_to_be_filled(self) -> list[ColumnId]:
        """By `x is not null` in the condition."""
        filled = []
        for restriction in self.condition.restrictions:
            negation = self.formulas.of(restriction.operand)
            if negation and negation.function == "not" and restriction[1:] == ("=", (TRUE,)):
                test = self.formulas.of(negation.arguments[0])
                filled += [one.id for one in test.operands] if test and test.function == "is null" else []
        return filled

    @property
    def only_compared(self) -> set[str]:
        """The names of the stored columns, in either table, whose types the answer never shows."""
        shown = [*self.arguments, *self.by, *(equality.left for equality in self.condition.equalities)]
        names = [
            {column.name for column in self.formulas.stored_under(some)} for some in (self.operands, shown)
        ]
        return names[0] - names[1]

    @property
    def sorted_by(self) -> dict[int, Operand]:
        """The columns whose values ORDER BY sorts, by their places in the answer."""
        order = self.presentation.order if self.presentation else ()
        return {item.source: item.column for item in order if item.column}

    def measured_by(self, *functions: str) -> set[ColumnId]:
        return {one.argument.id for one in self.aggregates if one.argument and one.function in functions}

    @property
    def quantities(self) -> set[ColumnId]:
        """The columns of which a measure takes the size, and not only whether values are there or equal."""
        others = (one for one in self.aggregates if one.function not in ("count", "count distinct"))
        return {one.argument.id for one in others if one.argument}

    def per_key(self) -> "Query":
        """Where a key is not simply a stored value that its rows share, its rows are a group."""
        equalities, algebra = self.condition.equalities, Algebra(self.formulas)
        are_plain = all(one.operator != NULL_SAFE and not one.left.id.is_computed for one in equalities)
        if are_plain and not self.condition.unequal:
            return self._replace(per=Per.KEY)
        strict = [one.left for one in equalities if one.operator != NULL_SAFE]
        where = tuple(Restriction(algebra.is_null(key), "=", (FALSE,)) for key in dict.fromkeys(strict))
        return self._replace(
            per=Per.GROUP, by=tuple(dict.fromkeys(one.left for one in equalities)), where=where
        )
