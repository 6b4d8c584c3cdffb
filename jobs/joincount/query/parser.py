"""From the SQL of a condition to a Condition."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from joincount.query.condition import (
    MIRRORED,
    Comparison,
    Condition,
    Constant,
    HasColumn,
    Operand,
    Restriction,
)
from joincount.query.operands import Scope, read_operand
from joincount.query.syntax import Node, RefusalError, refusing, syntax_tree

FORMS = """A condition is an AND of:
  equalities     t1.user = t2.user_id
  one range      t1.b > t2.b   (or <, <=, >=, <>)
                 t2.ts between t1.ts - interval 30 days and t1.ts
                 t1.day >= t2.opened and t1.day < t2.closed
  filters        t2.status = 'paid'"""
_OPERATORS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


class Parts(NamedTuple):
    """What an AND of comparisons has."""

    equalities: list[Comparison]
    ranged: dict[Comparison, Node]
    restrictions: list[Restriction]


def parse(sql: str, has_column: HasColumn) -> Condition:
    with refusing("--on", FORMS):
        return condition_of(sql, read_parts([syntax_tree(sql, "--on", exp.Condition)], Scope(has_column)))


def condition_of(text: str, parts: Parts) -> Condition:
    equalities = tuple(dict.fromkeys(parts.equalities))
    return Condition(text, equalities, _one_range(parts.ranged), tuple(parts.restrictions))


def read_parts(trees: Sequence[Node], scope: Scope) -> Parts:
    parts = Parts([], {}, [])
    for part, left_node, operator, right_node in _comparisons(trees):
        left, right = read_operand(left_node, scope), read_operand(right_node, scope)
        if isinstance(left, Constant) or (isinstance(right, Operand) and left.table > right.table):
            left, operator, right = right, MIRRORED[operator], left
        if isinstance(left, Constant):
            raise RefusalError(part, "compares no column")
        if isinstance(right, Constant):
            parts.restrictions.append(Restriction(left, operator, right))
        elif left.table == right.table:
            raise RefusalError(part, "compares two columns of one table")
        elif operator != "=":
            parts.ranged[Comparison(left, operator, right)] = part
        elif left.offset or right.offset:
            raise RefusalError(
                part, "is an equality with an offset; write it as a BETWEEN with two equal ends"
            )
        else:
            parts.equalities.append(Comparison(left, operator, right))
    return parts


def _comparisons(trees: Sequence[Node]) -> Iterator[tuple[Node, Node, str, Node]]:
    """Each with the part of the tree that it comes from."""
    pending = list(reversed(trees))
    while pending:
        part = pending.pop().unnest()
        if isinstance(part, exp.And):
            pending += [part.right, part.left]
        elif isinstance(part, exp.Between) and not part.args.get("symmetric"):
            yield part, part.this, ">=", part.args["low"]
            yield part, part.this, "<=", part.args["high"]
        elif isinstance(part, exp.EQ) and part.left.is_int and part.left == part.right:  # where 1 = 1
            continue
        elif isinstance(part, exp.Binary) and type(part) in _OPERATORS:
            yield part, part.left, _OPERATORS[type(part)], part.right
        elif part != exp.true():
            raise RefusalError(part, "is not a comparison that can be counted")


def _one_range(ranged: dict[Comparison, Node]) -> tuple[Comparison, ...]:
    if len(ranged) < 2:
        return tuple(ranged)
    first, second, *others = ranged
    is_between = {first.operator, second.operator} <= {"<", "<=", ">", ">="} and first.operator[
        0
    ] != second.operator[0]
    if is_between and not others and (first.left == second.left or first.right == second.right):
        return first, second
    parts = " and ".join(dict.fromkeys(part.sql() for part in ranged.values()))
    raise RefusalError(
        parts, "is more than one range; two comparisons must bound one column from below and above"
    )
