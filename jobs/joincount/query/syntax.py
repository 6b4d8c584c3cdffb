"""From SQL text to sqlglot's tree, within limits on its size; and how a part of it is refused."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import TypeAlias

import sqlglot
from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from joincount.query import dialect, quoting
from joincount.query.intervals import IntervalError, with_whole_intervals
from joincount_udfs.model.errors import InputError, quoted, require_version

# Before that, % binds like +.
require_version("sqlglot", sqlglot.__version__, (30, 18))  # type: ignore[attr-defined]
Node: TypeAlias = exp.Expr

__all__ = ["Node", "RefusalError", "Refusals", "refusing", "syntax_tree"]
MAX_LENGTH, MAX_NESTING = 10_000, 20
_MOST_TOLD = 20


class RefusalError(Exception):
    """A part of the SQL that cannot be answered, and what is wrong with it."""

    def __init__(self, part: Node | str, problem: str) -> None:
        super().__init__(f"{quoted(part if isinstance(part, str) else part.sql(), 200)} {problem}")


class Refusals:
    """Gathers them, so that one message can tell every part that has to change."""

    def __init__(self) -> None:
        self._found: list[RefusalError] = []

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except RefusalError as refusal:
            self._found.append(refusal)

    def raise_any(self) -> None:
        if self._found:
            raise ExceptionGroup("refused", self._found)


@contextmanager
def refusing(option: str, forms: str) -> Iterator[None]:
    """A refusal in the block names the option, and shows the forms that it takes."""
    try:
        yield
    except (RefusalError, ExceptionGroup) as refused:
        problems = list(dict.fromkeys(map(str, getattr(refused, "exceptions", [refused]))))
        lines = [f"{problem}." for problem in problems[:_MOST_TOLD]]
        if len(problems) > 1:
            lines = [f"{len(problems)} parts cannot be answered:", *(f"  - {line}" for line in lines)]
        raise InputError("\n".join([f"{option}: {lines[0]}", *lines[1:], forms])) from None
    except RecursionError:
        raise _too_deep(option) from None


def _too_deep(option: str) -> InputError:
    return InputError(f"{option} is nested more than {MAX_NESTING} deep, which is the limit")


def syntax_tree(sql: str, option: str, into: type[Node] | None = None, prefix: str = "") -> Node:
    """One statement, or one node of the class `into`. `prefix` is SQL of our own that the text continues."""
    if len(sql) > MAX_LENGTH:
        raise InputError(f"{option} has {len(sql):,} characters; the limit is {MAX_LENGTH:,}")
    too_deep = _too_deep(option)
    plain, text = Dialect(), prefix + quoting.with_standard_names(sql)
    try:
        found = plain.tokenize(text)
        steps = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
        if max(accumulate(steps.get(token.token_type, 0) for token in found), default=0) > MAX_NESTING:
            raise too_deep
        found = dialect.with_brackets_before_is(dialect.for_plain_parser(with_whole_intervals(found)))
        reader = plain.parser()
        if not into and found and found[0].token_type not in (TokenType.SELECT, TokenType.WITH):
            raise RefusalError(sql, "does not start with SELECT")
        trees = [
            tree
            for tree in (reader.parse_into(into, found, text) if into else reader.parse(found, text))
            if tree
        ]
    except (IntervalError, dialect.DialectError) as error:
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
    if _depth(trees[0]) > 10 * MAX_NESTING:
        raise InputError(
            f"{option} is nested more than {10 * MAX_NESTING} operators deep, which is the limit"
        )
    for interval in list(trees[0].find_all(exp.RawString)):
        interval.replace(exp.Interval(this=exp.Literal.string(interval.name)))
    dialect.restore_names(trees[0])
    return trees[0]


def _depth(tree: Node) -> int:
    """A run of ANDs, or of ORs, is one level."""
    deepest, pending = 0, [(tree, 0)]
    while pending:
        node, depth = pending.pop()
        deepest = max(deepest, depth)
        for child in node.iter_expressions():
            is_run = isinstance(node, exp.Connector) and type(child) is type(node)
            pending.append((child, depth if is_run else depth + 1))
    return deepest
