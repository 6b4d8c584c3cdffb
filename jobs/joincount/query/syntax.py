"""From SQL text to sqlglot's tree, within limits on its size; and how a part of it is refused."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import TYPE_CHECKING, ClassVar

from sqlglot import TokenType, exp, tokens
from sqlglot.dialects.dialect import Dialect
from sqlglot.errors import SqlglotError

from joincount.query.intervals import IntervalError, with_whole_intervals
from joincount_udfs.model.errors import InputError, quoted

if TYPE_CHECKING:
    from sqlglot.expressions import Expr as Node
else:
    Node = exp.Expression  # older versions lack the other name

__all__ = ["Node", "RefusalError", "refusing", "syntax_tree"]
MAX_LENGTH, MAX_NESTING = 10_000, 20


class RefusalError(Exception):
    """A part of the SQL that cannot be answered, and what is wrong with it."""

    def __init__(self, part: Node | str, problem: str) -> None:
        super().__init__(f"{quoted(part if isinstance(part, str) else part.sql(), 200)} {problem}")


@contextmanager
def refusing(option: str, forms: str) -> Iterator[None]:
    """A refusal in the block names the option, and shows the forms that it takes."""
    try:
        yield
    except RefusalError as refusal:
        raise InputError(f"{option}: {refusal}.\n{forms}") from None


class _JoinCountSql(Dialect):
    class Tokenizer(tokens.Tokenizer):
        IDENTIFIERS: ClassVar[list[str | tuple[str, str]]] = ['"', "`"]


def syntax_tree(sql: str, option: str, into: type[Node] | None = None, prefix: str = "") -> Node:
    """One statement, or one node of the class `into`. `prefix` is SQL of our own that the text continues."""
    if len(sql) > MAX_LENGTH:
        raise InputError(f"{option} has {len(sql):,} characters; the limit is {MAX_LENGTH:,}")
    too_deep = InputError(f"{option} is nested more than {MAX_NESTING} deep, which is the limit")
    dialect, text = _JoinCountSql(), prefix + sql
    try:
        found = dialect.tokenize(text)
        steps = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
        if max(accumulate(steps.get(token.token_type, 0) for token in found), default=0) > MAX_NESTING:
            raise too_deep
        found, parser = with_whole_intervals(found), dialect.parser()
        if not into and found and found[0].token_type not in (TokenType.SELECT, TokenType.WITH):
            raise RefusalError(sql, "does not start with SELECT")
        trees = [
            tree
            for tree in (parser.parse_into(into, found, text) if into else parser.parse(found, text))
            if tree
        ]
    except IntervalError as error:
        raise RefusalError(sql, str(error)) from None
    except RecursionError:
        raise too_deep from None
    except SqlglotError as error:
        near = [detail["highlight"] for detail in getattr(error, "errors", []) if detail.get("highlight")]
        raise RefusalError(
            sql, f"is not valid SQL near {quoted(near[0])}" if near else "is not valid SQL"
        ) from None
    if len(trees) != 1:
        raise RefusalError(sql, "is not one condition" if into else "is not one SELECT")
    nodes = trees[0].walk(prune=lambda node: isinstance(node, exp.And))
    if any(node.depth > 10 * MAX_NESTING for node in nodes):
        raise too_deep
    for interval in list(trees[0].find_all(exp.RawString)):
        interval.replace(exp.Interval(this=exp.Literal.string(interval.name)))
    return trees[0]
