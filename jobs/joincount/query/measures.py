"""From a SQL select list to Aggregates."""

import re
from collections.abc import Sequence
from contextlib import suppress

from sqlglot import exp

from joincount.query import ranges
from joincount.query.algebra import is_mixed
from joincount.query.condition import Condition, HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.parser import TOO_MANY_RANGES, Parts
from joincount.query.query import Aggregate
from joincount.query.scope import Scope
from joincount.query.syntax import Node, RefusalError, Refusals, refusing, syntax_tree
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import caseless
from joincount_udfs.model.plan import T2, Operation, Per

MAX_MEASURES = 200
FORMS = """A measure is over the matching rows of the second table, of a column or of an expression:
  count(*) as n, count(t2.x), count(distinct t2.x), sum(t2.x * t2.y) as total, avg(t2.x), min(t2.x), max(t2.x)
Each may have a filter on that table, or one that narrows the range:
  sum(t2.x) filter (where t2.kind = 'a' and t2.ts >= t1.ts - interval 1 hour) as recent"""
NEEDS_ONE_SLICE = (
    "needs a range on one column of the second table, and no <>; count, sum and avg take any range"
)
_OTHER_NAMES = {"mean": "avg", "count_if": "count"}


def parse_select(
    sql: str, condition: Condition, per: Per, has_column: HasColumn, formulas: Formulas
) -> tuple[Aggregate, ...]:
    with refusing("--select", FORMS):
        tree = syntax_tree(re.sub(r"(?i)^\s*select\b", "", sql), "--select", prefix="select ")
        clauses = [name for name, value in tree.args.items() if value and name != "expressions"]
        if not isinstance(tree, exp.Select) or clauses or not tree.expressions:
            raise RefusalError(sql, "is not a list of measures; a whole SELECT goes to sql")
        scope = Scope(has_column, formulas, default_table=T2)
        may_swap = per == Per.TOTAL and T2 not in tables_of(tree.expressions, scope)
        return read_aggregates(tree.expressions, condition, per, scope._replace(may_swap=may_swap))


def tables_of(nodes: Sequence[Node], scope: Scope) -> set[int]:
    """Those whose columns the nodes name."""
    tables = set()
    for column in (column for node in nodes for column in node.find_all(exp.Column)):
        with suppress(RefusalError):  # it is told where the column is read
            tables.add(scope.column(column).table)
    return tables


def has_measure(node: Node) -> bool:
    return any(is_measure(call.name.lower()) for call in node.find_all(exp.Anonymous))


def is_measure(function: str) -> bool:
    return _OTHER_NAMES.get(function, function) in DEFINITIONS


def read_aggregates(
    nodes: Sequence[Node], condition: Condition, per: Per, scope: Scope
) -> tuple[Aggregate, ...]:
    if len(nodes) > MAX_MEASURES:
        raise RefusalError(nodes[MAX_MEASURES], f"is past the limit of {MAX_MEASURES} measures")
    aggregates: dict[str, Aggregate] = {}
    refusals = Refusals()
    for node in nodes:
        with refusals.noting():
            parts = Parts(scope, refusals)
            aggregate = _aggregate(node, parts, scope)
            if caseless(aggregate.name) in aggregates:
                raise RefusalError(
                    node, f"is a second measure named {aggregate.name}; give each its own with AS"
                )
            aggregates[caseless(aggregate.name)] = aggregate
            _require_slices(node, aggregate, condition, parts, per)
    refusals.raise_any()
    return tuple(aggregates.values())


def _aggregate(node: Node, parts: Parts, scope: Scope) -> Aggregate:
    call = node.unalias().unnest()
    if isinstance(call, exp.Filter):
        parts.read([call.expression.this])
        call = call.this
    function, argument = _function_and_argument(call, parts, scope)
    if parts.equalities:
        raise RefusalError(
            node, "has an equality of the two tables in its filter; that belongs in the condition"
        )
    if any(restriction.operand.table != T2 for restriction in parts.restrictions):
        raise RefusalError(node, f"has a filter on {scope.aliases[0]} alone; group by that column instead")
    if parts.excluded or any(equality.operator != "=" for equality in parts.unequal):
        raise RefusalError(node, "has a filter that is no range; subtract the opposite one from the whole")
    narrowing = (*parts.ranged, *(equality._replace(operator="<>") for equality in parts.unequal))
    name = node.alias or "_".join([*function.split(), *([argument.column] if argument else [])])
    if argument and argument.id.is_computed and not node.alias:
        name = f"{function}({argument.column.strip()})".replace(" distinct(", "(distinct ", 1)
    return Aggregate(name, function, argument, tuple(parts.restrictions), narrowing)


def _function_and_argument(call: Node, parts: Parts, scope: Scope) -> tuple[str, Operand | None]:
    if isinstance(call, exp.Window):
        raise RefusalError(
            call, "is a window function; leave out OVER, since the condition says which rows count"
        )
    if not isinstance(call, exp.Anonymous):
        raise RefusalError(call, "is not a measure")
    function, arguments = _OTHER_NAMES.get(call.name.lower(), call.name.lower()), call.expressions
    if len(arguments) == 1 and isinstance(arguments[0], exp.Distinct):
        function, arguments = f"{function} distinct", list(arguments[0].iter_expressions())
    if function not in DEFINITIONS:
        raise RefusalError(call, "is not one of the measures")
    if len(arguments) != 1:
        raise RefusalError(call, "must have one argument")
    argument = arguments[0].unnest()
    if call.name.lower() == "count_if":
        parts.read([argument])
        return function, None
    if function == "count" and (argument == exp.Star() or isinstance(argument, exp.Literal)):
        return function, None
    value = parts.reader.read(argument)
    if is_mixed(value):
        way_out = "for a CASE that compares the tables, use filter (where ...)"
        raise RefusalError(call, f"is of both tables, but measures are of {scope.aliases[T2]}; {way_out}")
    if (operand := parts.of_a_table(value)).table != T2:
        first, second = scope.aliases
        way_out = (
            "swap the tables"
            if scope.may_swap
            else f"count per row, and weigh each row of {first} by its matches"
        )
        raise RefusalError(call, f"is of {first}, but measures are of {second}; {way_out}")
    return function, operand


def _require_slices(node: Node, aggregate: Aggregate, condition: Condition, parts: Parts, per: Per) -> None:
    boxes = ranges.boxes_of(*map(parts.tests_of, (condition.range, aggregate.range, condition.excluded)))
    if not boxes:
        raise RefusalError(node, f"with the condition {TOO_MANY_RANGES}")
    definition = DEFINITIONS[aggregate.function]
    if definition.needs_one_slice and (condition.unequal or not ranges.is_one_slice(boxes)):
        raise RefusalError(node, NEEDS_ONE_SLICE)
    if Operation.REPEATS in definition.operations and per != Per.ROW:
        raise RefusalError(
            node, "can be answered only for each row: by rolling, or with --per row in place of --by or sql"
        )
