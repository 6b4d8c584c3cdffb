"""A join condition, once it is known to be one that joincount can count."""

from typing import NamedTuple

from joincount_udfs.model.datatypes import Offset

MIRRORED = {"=": "=", "<>": "<>", "<": ">", ">": "<", "<=": ">=", ">=": "<="}


class Operand(NamedTuple):
    table: int
    column: str  # folded
    offset: Offset | None = None


class Constant(NamedTuple):
    form: str  # decimal, double, text, boolean, date or timestamp
    text: str


class Comparison(NamedTuple):
    """t1's operand is on the left."""

    left: Operand
    operator: str
    right: Operand


class Restriction(NamedTuple):
    operand: Operand
    operator: str
    constant: Constant


class Condition(NamedTuple):
    text: str
    equalities: tuple[Comparison, ...]
    range: tuple[Comparison, ...]  # none, one, or a lower and then an upper bound
    restrictions: tuple[Restriction, ...] = ()

    @property
    def groups(self) -> list[list[Operand]]:
        """The operands that get one type together: each equality's, the range's, each restriction's."""
        ranged = [operand for left, _, right in self.range for operand in (left, right)]
        groups = [[left, right] for left, _, right in self.equalities] + [ranged] * bool(ranged)
        return groups + [[restriction.operand] for restriction in self.restrictions]

    @property
    def bounded_table(self) -> int:
        """Of two comparisons, the table whose one column lies between two of the other's."""
        return int(self.range[0].right == self.range[1].right)

    @property
    def ordered_columns(self) -> set[tuple[int, str]]:
        """Those whose order matters, and not only their equality."""
        parts = (part for part in (*self.range, *self.restrictions) if part[1] not in ("=", "<>"))
        return {operand[:2] for part in parts for operand in part if isinstance(operand, Operand)}

    def columns(self, table: int) -> list[str]:
        return list(dict.fromkeys(op.column for group in self.groups for op in group if op.table == table))


DEFAULT = Condition(
    "t1.a = t2.a and t1.b > t2.b",
    (Comparison(Operand(0, "a"), "=", Operand(1, "a")),),
    (Comparison(Operand(0, "b"), ">", Operand(1, "b")),),
)


def parse_condition(sql: str | None) -> Condition:
    if sql is None or sql == DEFAULT.text:
        return DEFAULT
    from joincount.query.parser import parse

    return parse(sql)
