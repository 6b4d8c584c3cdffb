"""What is asked: a condition, some measures over each row's matches, and what a row of the answer is."""

from typing import NamedTuple

from joincount.query.condition import ColumnId, Comparison, Condition, Operand, Restriction
from joincount_udfs.model.plan import Per


class Aggregate(NamedTuple):
    """One measure, over the matches that pass its filter."""

    name: str
    function: str  # a key of joincount_udfs.match.measures.DEFINITIONS
    argument: Operand | None = None  # a column of t2
    restrictions: tuple[Restriction, ...] = ()  # on t2
    range: tuple[Comparison, ...] = ()  # which narrows the condition's


MATCHES = Aggregate("matches", "count")


class Selected(NamedTuple):
    """A column of a SELECT."""

    source: str  # the folded name of a group's column or of a measure
    name: str


class Ordered(NamedTuple):
    source: str
    descending: bool
    nulls_first: bool


class Presentation(NamedTuple):
    """What a SELECT does with its groups once they are measured."""

    columns: tuple[Selected, ...]
    order: tuple[Ordered, ...] = ()
    limit: int | None = None


class Query(NamedTuple):
    condition: Condition
    per: Per = Per.TOTAL
    aggregates: tuple[Aggregate, ...] = (MATCHES,)
    is_number: bool = False  # the answer is the count alone, and not a table
    by: tuple[Operand, ...] = ()  # the columns of t1 that tell groups apart
    kept: tuple[Restriction, ...] = ()  # the WHERE of a left join: a row of t1 that fails it is in no group
    drops_unmatched: bool = False  # as in an inner join, a key or group without a match is left out
    counts_unmatched: bool = False  # as in a left join, count(*) is 1 for a row of t1 without a match
    is_rolling: bool = False  # every measure has a window, and nothing is wanted of the condition's own
    presentation: Presentation | None = None

    @property
    def compared(self) -> Condition:
        """Every comparison of the query as if they were one condition, for choosing their types."""
        ranged, restrictions = list(self.condition.range), [*self.condition.restrictions, *self.kept]
        for aggregate in self.aggregates:
            ranged += aggregate.range
            restrictions += aggregate.restrictions
        return self.condition._replace(
            range=tuple(dict.fromkeys(ranged)), restrictions=tuple(dict.fromkeys(restrictions))
        )

    @property
    def arguments(self) -> list[Operand]:
        return list(dict.fromkeys(aggregate.argument for aggregate in self.aggregates if aggregate.argument))

    @property
    def operands(self) -> list[Operand]:
        compared = [operand for group in self.compared.groups for operand in group]
        return list(dict.fromkeys([*compared, *self.arguments, *self.by]))

    def columns(self, table: int) -> list[str]:
        return list(dict.fromkeys(operand.column for operand in self.operands if operand.table == table))

    def measured_by(self, *functions: str) -> set[ColumnId]:
        return {one.argument.id for one in self.aggregates if one.argument and one.function in functions}

    @property
    def quantities(self) -> set[ColumnId]:
        """The columns of which a measure takes the size, and not only whether values are there or equal."""
        others = (one for one in self.aggregates if one.function not in ("count", "count distinct"))
        return {one.argument.id for one in others if one.argument}
