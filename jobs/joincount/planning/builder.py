"""From a query and its columns' types to the folds and measures that the workers compute."""

from joincount.planning.binding import Binder
from joincount.planning.terms import Terms
from joincount.planning.windows import Windows, place_in
from joincount.query.query import Aggregate, Query
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import DomainKind, Source
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2, Fold, Grouping, Input, Measure, Operation, Plan, Quantity, Side


def build_plan(query: Query, sources: list[Source], terms: Terms, binder: Binder) -> Plan:
    plan = _build(query, sources, terms, binder, Windows(terms, query.condition, shares_values=True))
    if plan.pairings:  # a hot key then changes some bounds and not others; see shuffle/hot_keys.py
        return _build(query, sources, terms, binder, Windows(terms, query.condition, shares_values=False))
    return plan


def _build(query: Query, sources: list[Source], terms: Terms, binder: Binder, windows: Windows) -> Plan:
    condition = query.condition
    counted = query.aggregates[0].range if query.is_rolling else ()
    folds = [Fold(Quantity(Operation.COUNT), windows.select(counted))]
    inputs: list[Input] = []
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
        )
        for table in (T1, T2)
    ]
    sides[T2] = sides[T2]._replace(nonempty=windows.nonempty, inputs=tuple(inputs))
    grouped = [*query.by, *(restriction.operand for restriction in query.kept)]
    grouping = Grouping(
        tuple(terms.shown[operand] for operand in query.by),
        tuple(terms.filters[one] for one in query.kept),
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
    )


def _measure(
    aggregate: Aggregate, terms: Terms, windows: Windows, folds: list[Fold], inputs: list[Input]
) -> Measure:
    """Adds what it needs to `windows`, `folds` and `inputs`, unless another measure has."""
    definition, argument = DEFINITIONS[aggregate.function], aggregate.argument
    selection = windows.select(aggregate.range)
    if definition.needs_one_slice and (selection.subtracted or windows.windows[selection.added[0]].second):
        raise InputError(f"{aggregate.name} needs a range on one value of t2. {windows.way_out}")
    quantities, place = [Quantity(Operation.COUNT)], None
    if argument or aggregate.restrictions:
        term = terms.shown.get(argument) if argument else None
        filters = tuple(terms.filters[restriction] for restriction in aggregate.restrictions)
        place = place_in(inputs, Input(argument.column if argument else None, term, filters))
        quantities.append(Quantity(Operation.EXCLUDED, place))
        is_double = term is not None and term.domain.kind in (DomainKind.DOUBLE, DomainKind.FLOAT)
        for operation in definition.operations:
            quantities.append(Quantity(operation, place, of_doubles=is_double and operation == Operation.SUM))
    if aggregate.counts_unmatched:
        quantities.append(Quantity(Operation.UNMATCHED))
    its_folds = {quantity.operation: place_in(folds, Fold(quantity, selection)) for quantity in quantities}
    return Measure(aggregate.name, aggregate.function, its_folds, place)
