"""From the SQL of `--on` to a Condition. The text is parsed here and never goes into a query."""

from __future__ import annotations

import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar

from sqlglot import TokenType, exp, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError

from joincount.query.condition import MIRRORED, Comparison, Condition, Constant, Operand, Restriction
from joincount.query.intervals import IntervalError, read_interval, with_whole_intervals
from joincount_udfs.model.datatypes import TABLES, Offset
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.units import fold

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Node  # older versions lack the name

MAX_LENGTH, MAX_NESTING = 10_000, 20
FORMS = """A condition is an AND of:
  equalities     t1.user = t2.user_id
  one range      t1.b > t2.b   (or <, <=, >=, <>)
                 t2.ts between t1.ts - interval 30 days and t1.ts
                 t1.day >= t2.opened and t1.day < t2.closed
  filters        t2.status = 'paid'"""
_OPERATORS = {exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_NUMBER = r"[+-]?(?:\d{1,200}\.?\d{0,200}|\.\d{1,200})"


class _JoinCountSql(Dialect):
    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[list[str | tuple[str, str]]] = ['"', "`"]


def parse(sql: str) -> Condition:
    equalities, ranged, restrictions = [], {}, []
    for part, (left, operator, right) in _comparisons(_syntax_tree(sql)):
        if isinstance(left, Constant) or (isinstance(right, Operand) and left.table > right.table):
            left, operator, right = right, MIRRORED[operator], left
        if isinstance(left, Constant):
            raise _refusal(part, "compares no column")
        if isinstance(right, Constant):
            restrictions.append(Restriction(left, operator, right))
        elif left.table == right.table:
            raise _refusal(part, "compares two columns of one table")
        elif operator != "=":
            ranged[Comparison(left, operator, right)] = part
        elif left.offset or right.offset:
            raise _refusal(part, "is an equality with an offset; write it as a BETWEEN with two equal ends")
        else:
            equalities.append(Comparison(left, operator, right))
    return Condition(sql, tuple(dict.fromkeys(equalities)), _one_range(ranged), tuple(restrictions))


def _refusal(part: Node | str, problem: str) -> InputError:
    return InputError(
        f"--on: {quoted(part if isinstance(part, str) else part.sql(), 200)} {problem}.\n{FORMS}"
    )


def _syntax_tree(sql: str) -> Node:
    if len(sql) > MAX_LENGTH:
        raise InputError(f"--on has {len(sql):,} characters; the limit is {MAX_LENGTH:,}")
    too_deep = InputError(f"--on is nested more than {MAX_NESTING} deep, which is the limit")
    dialect = _JoinCountSql()
    try:
        found = dialect.tokenize(sql)
        steps = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
        if max(accumulate(steps.get(token.token_type, 0) for token in found), default=0) > MAX_NESTING:
            raise too_deep
        found = with_whole_intervals(found)
        trees = [tree for tree in dialect.parser().parse_into(exp.Condition, found, sql) if tree]
    except IntervalError as error:
        raise _refusal(sql, str(error)) from None
    except RecursionError:
        raise too_deep from None
    except SqlglotError as error:
        near = [detail["highlight"] for detail in getattr(error, "errors", []) if detail.get("highlight")]
        raise _refusal(
            sql, f"is not valid SQL near {quoted(near[0])}" if near else "is not valid SQL"
        ) from None
    if len(trees) != 1:
        raise _refusal(sql, "is not one condition")
    if any(
        node.depth > 10 * MAX_NESTING for node in trees[0].walk(prune=lambda node: isinstance(node, exp.And))
    ):
        raise too_deep
    for interval in list(trees[0].find_all(exp.RawString)):
        interval.replace(exp.Interval(this=exp.Literal.string(interval.name)))
    return trees[0]


def _comparisons(
    tree: Node,
) -> Iterator[tuple[Node, tuple[Operand | Constant, str, Operand | Constant]]]:
    pending = [tree]
    while pending:
        part = pending.pop().unnest()
        if isinstance(part, exp.And):
            pending += [part.right, part.left]
        elif isinstance(part, exp.Between) and not part.args.get("symmetric"):
            for operator, end in ((">=", "low"), ("<=", "high")):
                yield part, (_operand(part.this), operator, _operand(part.args[end]))
        elif isinstance(part, exp.Binary) and type(part) in _OPERATORS:
            yield part, (_operand(part.left), _OPERATORS[type(part)], _operand(part.right))
        elif part != exp.true():
            raise _refusal(part, "is not a comparison that can be counted")


def _one_range(ranged: dict[Comparison, Node]) -> tuple[Comparison, ...]:
    if len(ranged) < 2:
        return tuple(ranged)
    first, second, *others = ranged
    if not others and {first.operator[0], second.operator[0]} == {"<", ">"}:
        shares_t2, shares_t1 = first.right == second.right, first.left == second.left
        if "<>" not in (first.operator, second.operator) and (shares_t1 or shares_t2):
            return (first, second) if first.operator[0] == ("<" if shares_t2 else ">") else (second, first)
    parts = " and ".join(dict.fromkeys(part.sql() for part in ranged.values()))
    raise _refusal(
        parts, "is more than one range; two comparisons must bound one column from below and above"
    )


def _operand(node: Node) -> Operand | Constant:
    node = node.unnest()
    if isinstance(node, exp.Column):
        if node.table.lower() not in TABLES or node.db or node.is_star:
            hint = "write t1.name or t2.name, and put text in 'single quotes'"
            raise _refusal(node, f"is not a column of t1 or t2; {hint}")
        return Operand(TABLES.index(node.table.lower()), fold(node.name))
    if isinstance(node, exp.Add | exp.Sub):
        column, amount = node.left.unnest(), node.right
        if isinstance(node, exp.Add) and not isinstance(column, exp.Column):
            column, amount = amount.unnest(), column
        offset = _offset(amount, -1 if isinstance(node, exp.Sub) else 1)
        operand = _operand(column) if offset and isinstance(column, exp.Column) else None
        if isinstance(operand, Operand):
            return operand._replace(offset=offset)
    elif constant := _constant(node):
        return constant
    raise _refusal(node, "is not a constant, a column, or a column plus or minus one constant")


def _signed(node: Node) -> tuple[Node, int]:
    node, sign = node.unnest(), 1
    while isinstance(node, exp.Neg):
        node, sign = node.this.unnest(), -sign
    return node, sign


def _constant(node: Node) -> Constant | None:
    node, sign = _signed(node)
    if isinstance(node, exp.Literal) and not node.is_string:
        number = re.fullmatch(rf"{_NUMBER}([eE][+-]?\d{{1,3}})?", node.name)
        text = f"-{node.name}" if sign < 0 else node.name
        return Constant("double" if number[1] else "decimal", text) if number else None
    if sign < 0:
        return None
    if isinstance(node, exp.Literal):
        return Constant("text", node.name)
    if isinstance(node, exp.Boolean):
        return Constant("boolean", str(node.this))
    if not (isinstance(node, exp.Cast) and node.this.is_string):
        return None
    if node.to.is_type("uuid"):
        return Constant("uuid", node.this.name)
    if node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return Constant("date" if node.to.is_type("date") else "timestamp", node.this.name)
    return None


def _offset(node: Node, sign: int) -> Offset | None:
    node, own_sign = _signed(node)
    sign *= own_sign
    if not isinstance(node, exp.Interval):
        number = _constant(node)
        if not number or number.form not in ("decimal", "double"):
            return None
        amount = Decimal(number.text).copy_negate() if sign < 0 else Decimal(number.text)
        return Offset(format(amount, "f"), double=number.form == "double")
    try:
        return read_interval(node.this.name, sign)
    except IntervalError as error:
        raise _refusal(node, str(error)) from None
