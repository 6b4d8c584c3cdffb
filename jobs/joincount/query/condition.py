"""A join condition, once it is known to be one that joincount can count."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from joincount_udfs.model.datatypes import TABLES, End, Offset

BOTH, NEITHER = 2, 3  # in place of a table: an expression on the two of them, or on constants alone
MIRRORED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}
NEGATED = {"=": "<>", "<>": "=", "<": ">=", ">": "<=", "<=": ">", ">=": "<"}
NULL_SAFE = "<=>"
HasColumn: TypeAlias = Callable[[int, str], bool]  # whether a table has a column of this folded name


class ColumnId(NamedTuple):
    table: int
    name: str  # folded; or for a computed column, a space and then its expression

    @property
    def is_computed(self) -> bool:
        return self.name.startswith(" ")

    @property
    def label(self) -> str:
        if not self.is_computed:
            return f"{TABLES[self.table]}.{self.name}"
        return self.name.strip() + (f" of {TABLES[self.table]}" if self.table < BOTH else "")


class Operand(NamedTuple):
    table: int
    column: str  # as in ColumnId
    offset: Offset | None = None
    end: End | None = None

    @property
    def id(self) -> ColumnId:
        return ColumnId(self.table, self.column)


class Constant(NamedTuple):
    form: str  # decimal, double, text, uuid, boolean, date, timestamp, timestamp_ntz, interval or null
    text: str
    offset: Offset | None = None  # of an interval
    folded_from: "tuple[Constant, str, Constant] | None" = None  # 60 * 60 has a wider type than 3600


Value: TypeAlias = Operand | Constant
NULL, TRUE, FALSE = Constant("null", "null"), Constant("boolean", "true"), Constant("boolean", "false")


class Comparison(NamedTuple):
    """t1's operand is on the left; or one of BOTH tables is, until the planner has moved it across."""

    left: Operand
    operator: str
    right: Operand
    unless: tuple[Operand, ...] = ()  # booleans, at most one of each table, that make it hold anyway

    @property
    def operands(self) -> list[Operand]:
        return [self.left, self.right]


class Restriction(NamedTuple):
    operand: Operand
    operator: str
    constants: tuple[Constant, ...]  # of one form; several only if the operator is "in"


class Condition(NamedTuple):
    text: str
    equalities: tuple[Comparison, ...]  # by = or by NULL_SAFE
    range: tuple[Comparison, ...]
    restrictions: tuple[Restriction, ...] = ()
    unequal: Comparison | None = None  # an equality that must fail, as for `t1.id <> t2.id`
    excluded: tuple[Comparison, ...] = ()  # which must not all hold, as for `abs(t1.x - t2.x) > 5`
    filled: tuple[Operand, ...] = ()  # which must not be null, though no comparison above says so

    @property
    def equated(self) -> tuple[Comparison, ...]:
        return (*self.equalities, self.unequal) if self.unequal else self.equalities

    @property
    def required(self) -> list[ColumnId]:
        """The columns in which a null matches nothing."""
        strict = [one for one in self.equated + self.range if one.operator != NULL_SAFE and not one.unless]
        operands = [operand for one in strict for operand in one.operands]
        operands += [*(restriction.operand for restriction in self.restrictions), *self.filled]
        return list(dict.fromkeys(operand.id for operand in operands))


DEFAULT = Condition(
    "t1.a = t2.a and t1.b > t2.b",
    (Comparison(Operand(0, "a"), "=", Operand(1, "a")),),
    (Comparison(Operand(0, "b"), ">", Operand(1, "b")),),
)
