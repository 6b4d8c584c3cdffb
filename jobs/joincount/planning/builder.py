"""From a query and its columns' types to the folds and measures that the workers compute."""

from typing import TypeAlias

from joincount.planning.binding import Binder
from joincount.planning.domains import categories_of
from joincount.planning.terms import Terms
from joincount.planning.windows import WindowBuilder
from joincount.query.condition import Operand, Restriction
from joincount.query.query import Aggregate, Query
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import DomainKind, Source, Term
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2, Fold, Grouping, Input, Measure, Operation, Plan, Quantity, Side

_Wanted: TypeAlias = tuple[Operand | None, Term | None, tuple[Restriction, ...]]  # an Input, but hashable


def build_plan(query: Query, sources: list[Source], terms: Terms, binder: Binder) -> Plan:
    plan = _build(query, sources, terms, binder, WindowBuilder(terms, query.condition, shares_values=True))
    if plan.pairings:  # a hot key then changes some bounds and not others; see shuffle/hot_keys.py
        return _build(
            query, sources, terms, binder, WindowBuilder(terms, query.condition, shares_values=False)
        )
    return plan


def _build(query: Query, sources: list[Source], terms: Terms, binder: Binder, windows: WindowBuilder) -> Plan:
    condition = query.condition
    counted = query.aggregates[0].range if query.is_rolling else ()
    folds = {Fold(Quantity(Operation.COUNT), windows.select(counted)): 0}
    inputs: dict[_Wanted, int] = {}
    measures = tuple(_measure(aggregate, terms, windows, folds, inputs) for aggregate in query.aggregates)
    sides = [
        Side(
            sources[table],
            tuple(terms.keys[table]),
            tuple(windows.values[table]),
            tuple(terms.filters[one] for one in condition.restrictions if one.operand.table == table),
            tuple(column.name for column in condition.required if column.table == table),
            steps=binder.steps(
                [operand for operand in query.operands if operand.table == table], terms.tests
            ),
            unequal=tuple(terms.unequal[table]),
            watches=tuple(dict.fromkeys(terms.watches[table])),
        )
        for table in (T1, T2)
    ]
    sides[T2] = sides[T2]._replace(
        nonempty=windows.nonempty, inputs=tuple(_input(*wanted, terms) for wanted in inputs)
    )
    grouped = [*query.by, *(restriction.operand for restriction in query.where)]
    grouping = Grouping(
        tuple(terms.shown[operand] for operand in query.by),
        tuple(terms.filters[one] for one in query.where),
        binder.steps(grouped, terms.tests),
        tuple(column.name for column in query.formulas.stored_under(grouped)),
        query.names or (None,) * len(query.by),
    )
    return Plan(
        tuple(sides),
        tuple(windows.windows),
        tuple(folds),
        measures,
        query.per,
        grouping,
        query.drops_unmatched,
        sorted_categories={
            place: categories_of(binder.members(one)) for place, one in query.sorted_by.items()
        },
    )


def _input(
    argument: Operand | None, term: Term | None, tests: tuple[Restriction, ...], terms: Terms
) -> Input:
    return Input(argument.column if argument else None, term, tuple(terms.filters[test] for test in tests))


def _measure(
    aggregate: Aggregate,
    terms: Terms,
    windows: WindowBuilder,
    folds: dict[Fold, int],
    inputs: dict[_Wanted, int],
) -> Measure:
    """Adds what it needs to `windows`, `folds` and `inputs`, unless another measure has."""
    definition, argument = DEFINITIONS[aggregate.function], aggregate.argument
    selection = windows.select(aggregate.range)
    if definition.needs_one_slice and (selection.subtracted or windows.windows[selection.added[0]].second):
        raise InputError(f"{aggregate.name} needs a range on one value of t2. {windows.way_out}")
    quantities, place = [Quantity(Operation.COUNT)], None
    if argument or aggregate.restrictions:
        term = terms.shown.get(argument) if argument else None
        if definition.picks_a_value and argument in terms.ranked:
            term = terms.ranked[argument]
        place = inputs.setdefault((argument, term, aggregate.restrictions), len(inputs))
        quantities.append(Quantity(Operation.EXCLUDED, place))
        is_double = term is not None and term.domain.kind in (DomainKind.DOUBLE, DomainKind.FLOAT)
        for operation in definition.operations:
            quantities.append(Quantity(operation, place, of_doubles=is_double and operation == Operation.SUM))
    if aggregate.counts_unmatched:
        quantities.append(Quantity(Operation.UNMATCHED))
    its_folds = {one.operation: folds.setdefault(Fold(one, selection), len(folds)) for one in quantities}
    return Measure(aggregate.name, aggregate.function, its_folds, place)
