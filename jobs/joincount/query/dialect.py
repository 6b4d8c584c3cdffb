"""Our SQL, as changes to the tokens that go into sqlglot's plain parser.

It is no subclass of that parser, since the compiled `sqlglot[c]` allows none.
"""

from __future__ import annotations

from dataclasses import dataclass

from sqlglot import Parser, TokenType, exp
from sqlglot.tokens import Token  # type: ignore[attr-defined]

_OWN_SYNTAX = {"CAST", "TRY_CAST", "EXTRACT", "SUBSTRING", "TRIM", *Parser.NO_PAREN_FUNCTION_PARSERS}
_REWRITTEN = {*Parser.FUNCTIONS, *Parser.FUNCTION_PARSERS} - _OWN_SYNTAX
_COMPARISONS = {*Parser.EQUALITY, *Parser.COMPARISON}
_CLOSERS = {TokenType.L_PAREN: TokenType.R_PAREN, TokenType.CASE: TokenType.END}
_IS = (TokenType.IS, TokenType.ISNULL, TokenType.NOTNULL)
_OPENING_WORDS = "AND OR NOT COMMA WHEN THEN ELSE SELECT DISTINCT FROM ON WHERE GROUP_BY HAVING ORDER_BY"
_BEFORE_AN_OPERAND = {TokenType[name] for name in _OPENING_WORDS.split()}
# These show that a NOT or a DISTINCT before them is part of an operator.
_AFTER_AN_OPERAND = (TokenType.IN, TokenType.LIKE, TokenType.ILIKE, TokenType.BETWEEN, TokenType.FROM)


class DialectError(Exception):
    """Says what is unclear."""


def for_plain_parser(tokens: list[Token]) -> list[Token]:
    kept: list[Token] = []
    calls: list[str] = []  # the word before each open bracket
    for token in tokens:
        last, kind = kept[-1] if kept else token, token.token_type
        if kind == TokenType.L_PAREN:
            calls.append(last.text.upper())
            if calls[-1] in _REWRITTEN and last.token_type not in (TokenType.STRING, TokenType.IDENTIFIER):
                last.text += " "  # an unknown function keeps the name and arguments that were written
        elif kind == TokenType.R_PAREN:
            del calls[-1:]
        elif kind == TokenType.COMMA and calls[-1:] == ["TRIM"]:
            token.token_type = TokenType.FROM  # the characters come first, as in Spark SQL
        elif kind == TokenType.TINYINT and token.text.upper() == "INT8":
            token.token_type = TokenType.BIGINT  # of eight bytes, as in DuckDB and Postgres
        elif kind == last.token_type == TokenType.SLASH and token.start == last.end + 1:
            last.token_type = TokenType.DIV
            continue
        kept.append(token)
    return kept


@dataclass
class _Operand:
    """The one that is being read, at one depth of brackets."""

    start: int
    closer: TokenType | None = None
    has_comparison: bool = False
    awaits_and: bool = False  # that of a BETWEEN
    follows_distinct_from: bool = False


def with_brackets_before_is(tokens: list[Token]) -> list[Token]:
    """`a = b is true` tests `a = b` in Spark SQL and DuckDB. To the plain parser it would test `b`."""
    kept: list[Token] = []
    operands = [_Operand(0)]
    kinds = [token.token_type for token in tokens]
    for token, before, after in zip(tokens, [None, *kinds], [*kinds[1:], None], strict=False):
        kind, operand = token.token_type, operands[-1]
        if kind in _IS and operand.has_comparison:
            kept.insert(operand.start, Token(TokenType.L_PAREN, "("))
            kept.append(Token(TokenType.R_PAREN, ")"))
            operand.has_comparison = False
        kept.append(token)
        if kind in _CLOSERS and before != TokenType.DOT:
            operands.append(_Operand(len(kept), _CLOSERS[kind]))
        elif kind == operand.closer and before != TokenType.DOT:
            operands.pop()
        elif kind in _COMPARISONS:
            if operand.follows_distinct_from:
                raise DialectError("compares straight after IS DISTINCT FROM; put one of the two in brackets")
            operand.has_comparison = True
        elif (before, kind) == (TokenType.DISTINCT, TokenType.FROM):
            operand.follows_distinct_from = True
        elif kind == TokenType.BETWEEN or (kind == TokenType.AND and operand.awaits_and):
            operand.awaits_and = kind == TokenType.BETWEEN
        elif kind in _BEFORE_AN_OPERAND and before != TokenType.IS and after not in _AFTER_AN_OPERAND:
            operands[-1] = _Operand(len(kept), operand.closer)
    return kept


def restore_names(tree: exp.Expr) -> None:
    for call in tree.find_all(exp.Anonymous):
        if isinstance(call.this, str):
            call.set("this", call.this.strip())
