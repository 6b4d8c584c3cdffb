"""From a SQL select list to Aggregates."""

import re
from collections.abc import Sequence

from sqlglot import exp

from joincount.query.condition import Condition, HasColumn, Operand
from joincount.query.operands import Scope
from joincount.query.parser import read_parts
from joincount.query.query import Aggregate
from joincount.query.syntax import Node, RefusalError, refusing, syntax_tree
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import fold
from joincount_udfs.model.plan import T2, Operation, Per

MAX_MEASURES = 200
FORMS = """A measure is over the matching rows of the second table:
  count(*) as n, count(t2.x), count(distinct t2.x), sum(t2.x) as total, avg(t2.x), min(t2.x), max(t2.x)
Each may have a filter on that table, or one that narrows the range:
  sum(t2.x) filter (where t2.kind = 'a' and t2.ts >= t1.ts - interval 1 hour) as recent"""
_OTHER_NAMES = {"mean": "avg"}


def parse_select(sql: str, condition: Condition, per: Per, has_column: HasColumn) -> tuple[Aggregate, ...]:
    with refusing("--select", FORMS):
        tree = syntax_tree(re.sub(r"(?i)^\s*select\b", "", sql), "--select", prefix="select ")
        clauses = [name for name, value in tree.args.items() if value and name != "expressions"]
        if not isinstance(tree, exp.Select) or clauses or not tree.expressions:
            raise RefusalError(sql, "is not a list of measures; a whole SELECT goes to joincount sql")
        return read_aggregates(tree.expressions, condition, per, Scope(has_column, default_table=T2))


def read_aggregates(
    nodes: Sequence[Node], condition: Condition, per: Per, scope: Scope
) -> tuple[Aggregate, ...]:
    if len(nodes) > MAX_MEASURES:
        raise RefusalError(nodes[MAX_MEASURES], f"is past the limit of {MAX_MEASURES} measures")
    aggregates: dict[str, Aggregate] = {}
    for node in nodes:
        aggregate = _aggregate(node, scope)
        if fold(aggregate.name) in aggregates:
            raise RefusalError(node, f"is a second measure named {aggregate.name}; give each its own with AS")
        aggregates[fold(aggregate.name)] = aggregate
        _require_slices(node, aggregate, condition, list(aggregates.values()), per)
    return tuple(aggregates.values())


def _aggregate(node: Node, scope: Scope) -> Aggregate:
    call = node.unalias().unnest()
    parts = read_parts([call.expression.this] if isinstance(call, exp.Filter) else [], scope)
    call = call.this if isinstance(call, exp.Filter) else call
    if parts.equalities:
        raise RefusalError(
            node, "has an equality of the two tables in its filter; that belongs in the condition"
        )
    if any(restriction.operand.table != T2 for restriction in parts.restrictions):
        raise RefusalError(node, f"has a filter on {scope.aliases[0]} alone; group by that column instead")
    function, argument = _function_and_argument(call, scope)
    words = [*function.split(), *([argument.column] if argument else [])]
    name = node.alias or "_".join(words)
    return Aggregate(name, function, argument, tuple(parts.restrictions), tuple(parts.ranged))


def _function_and_argument(call: Node, scope: Scope) -> tuple[str, Operand | None]:
    if isinstance(call, exp.Window):
        raise RefusalError(
            call, "is a window function; leave out OVER, since the condition says which rows count"
        )
    if not isinstance(call, exp.Func):
        raise RefusalError(call, "is not a measure")
    if isinstance(call, exp.Anonymous):
        function, arguments = call.name.lower(), call.expressions
    else:
        function, arguments = call.sql_name().lower(), list(call.iter_expressions())
    function = _OTHER_NAMES.get(function, function)
    if len(arguments) == 1 and isinstance(arguments[0], exp.Distinct):
        function, arguments = f"{function} distinct", list(arguments[0].iter_expressions())
    if function not in DEFINITIONS:
        raise RefusalError(call, "is not one of the measures")
    if len(arguments) != 1:
        raise RefusalError(call, "must have one argument")
    argument = arguments[0].unnest()
    is_everything = argument == exp.Star() or isinstance(argument, exp.Literal)
    if function == "count" and is_everything:
        return function, None
    if not isinstance(argument, exp.Column):
        way_out = "use filter (where ...)" if isinstance(argument, exp.Case) else "compute it into one first"
        raise RefusalError(call, f"must be of one column of {scope.aliases[T2]}; {way_out}")
    if (operand := scope.column(argument)).table != T2:
        raise RefusalError(
            call, f"is of {scope.aliases[0]}, but measures are of {scope.aliases[T2]}; swap the tables"
        )
    return function, operand


def _require_slices(
    node: Node, aggregate: Aggregate, condition: Condition, so_far: list[Aggregate], per: Per
) -> None:
    """Refuse a measure whose rows are not slices of one order of t2, or that cannot be made from those."""
    compared = [*condition.range, *(comparison for other in so_far for comparison in other.range)]
    if aggregate.range and len({comparison.right.column for comparison in compared}) > 1:
        raise RefusalError(
            node, "has a second range in its filter; every range must be on one column of the second table"
        )
    own = [*condition.range, *aggregate.range]
    inequalities = sum(comparison.operator == "<>" for comparison in set(own))
    if inequalities > 1:
        raise RefusalError(node, "has a second <> in its filter")
    definition = DEFINITIONS[aggregate.function]
    if definition.needs_one_slice and (
        inequalities or len({comparison.right.column for comparison in own}) > 1
    ):
        raise RefusalError(
            node,
            "needs a range on one column of the second table, and no <>; count, sum and avg take any range",
        )
    if Operation.REPEATS in definition.operations and per != Per.ROW:
        raise RefusalError(
            node, "can be answered only for each row: by count --per row, aggregate(per='row') or rolling"
        )
