"""From a query and its columns' types to the folds and measures that the workers compute."""

from joincount.planning.terms import Terms
from joincount.planning.windows import Windows, place_in
from joincount.query.query import Aggregate, Query
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import DomainKind, Source
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import T1, T2, Fold, Grouping, Input, Measure, Operation, Plan, Quantity, Side


def build_plan(query: Query, sources: list[Source], terms: Terms) -> Plan:
    condition, windows = query.condition, Windows(terms)
    counted = query.aggregates[0].range if query.is_rolling else ()
    folds = [Fold(Quantity(Operation.COUNT), windows.select(condition.range + counted))]
    inputs: list[Input] = []
    measures = tuple(
        _measure(aggregate, query, terms, windows, folds, inputs) for aggregate in query.aggregates
    )
    sides = [
        Side(
            sources[table],
            tuple(terms.keys[table]),
            tuple(windows.values[table]),
            tuple(terms.filters[one] for one in condition.restrictions if one.operand.table == table),
            tuple(condition.columns(table)),
        )
        for table in (T1, T2)
    ]
    sides[T2] = sides[T2]._replace(nonempty=windows.nonempty, inputs=tuple(inputs))
    grouping = Grouping(
        tuple(terms.columns[operand] for operand in query.by), tuple(terms.filters[one] for one in query.kept)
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
    aggregate: Aggregate, query: Query, terms: Terms, windows: Windows, folds: list[Fold], inputs: list[Input]
) -> Measure:
    """Adds what it needs to `windows`, `folds` and `inputs`, unless another measure has."""
    definition, argument = DEFINITIONS[aggregate.function], aggregate.argument
    selection = windows.select(query.condition.range + aggregate.range)
    if selection.subtracted and (definition.needs_one_slice or selection != folds[0].selection):
        raise InputError(
            f"{aggregate.name} needs every offset on t1's side of its range, as in t2.ts >= t1.ts - interval "
            "1 month: months, days in a time zone and doubles cannot be moved across exactly"
        )
    quantities, place = [Quantity(Operation.COUNT)], None
    if argument or aggregate.restrictions:
        term = terms.columns.get(argument) if argument else None
        filters = tuple(terms.filters[restriction] for restriction in aggregate.restrictions)
        place = place_in(inputs, Input(argument.column if argument else None, term, filters))
        quantities.append(Quantity(Operation.EXCLUDED, place))
        is_double = term is not None and term.domain.kind in (DomainKind.DOUBLE, DomainKind.FLOAT)
        for operation in definition.operations:
            quantities.append(Quantity(operation, place, of_doubles=is_double and operation == Operation.SUM))
    elif query.counts_unmatched and not aggregate.range:
        quantities.append(Quantity(Operation.UNMATCHED))
    its_folds = {quantity.operation: place_in(folds, Fold(quantity, selection)) for quantity in quantities}
    return Measure(aggregate.name, aggregate.function, its_folds, place)
