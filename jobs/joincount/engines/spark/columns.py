"""A user's Columns, as the SQL that the rest of joincount reads.

A part of one table becomes a hidden column of that DataFrame, and so may be anything that Spark can compute.
Only what joins the parts is spelled out:

    (F.lower("a.mail") == F.col("b.mail")) & (F.col("b.ts") < F.col("a.ts"))
    ((t1."lower(mail)" = t2."mail") and (t2."ts" < t1."ts"))
"""

import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark import analysis
from joincount.engines.spark.column_parts import Dissected, parts_of
from joincount.engines.spark.dataframes import HIDDEN
from joincount.query.measures import is_measure
from joincount.query.quoting import quoted_name
from joincount.sources.frames import library_of
from joincount_udfs.model.datatypes import TABLES, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2

_SPELLINGS = {"==": "=", "!=": "<>", "!": "not"}
_INFIX = ("and", "or", "=", "<>", "<", "<=", ">", ">=", "<=>", "+", "-", "*", "/")
_LONGEST_NAME = 80
_KEYWORD = re.compile(r"user|(current|session|system)_\w+|grouping__id")


def as_text(t1: object, t2: object, keyword: str, items: Sequence[Any]) -> tuple[Any, Any, list[Any]]:
    """The tables with their hidden columns, and the keyword's items without a Column."""
    speller = _Speller([t1] if t2 is None or t2 is t1 else [t1, t2])
    spell: dict[str, Callable[[Column], str]] = {
        "on": speller.condition,
        "select": speller.measure,
        "by": lambda column: quoted_name(speller.name_of(column, T1)),
        "time": lambda column: speller.name_of(column, T1),
    }
    texts = [spell[keyword](item) if type(item).__name__ == "Column" else item for item in items]
    return speller.frames[T1], None if t2 is None else speller.frames[-1], texts


class _Tree(NamedTuple):
    column: Column
    parts: Dissected
    branches: list["_Tree"]
    tables: set[int]  # whose columns it names


class _Speller:
    def __init__(self, tables: list[Any]) -> None:
        if not all(library_of(table) == "pyspark" and hasattr(type(table), "select") for table in tables):
            raise InputError("a Column needs Spark DataFrames for both tables; otherwise write it in SQL")
        self.frames: list[DataFrame] = list(tables)
        names = {name.lower() for table in tables for name in table.columns}
        self._keywords = set(filter(_KEYWORD.fullmatch, names))
        self.given = list(map(self._without_keywords, tables))
        self._hidden: list[tuple[int, Column, str]] = []

    def _without_keywords(self, frame: DataFrame) -> DataFrame:
        """Without a column `user`, Spark takes that for current_user(). Two make it an error again."""
        lacking = self._keywords - {name.lower() for name in frame.columns}
        return frame.select("*", *(sf.lit(None).alias(name) for name in [*lacking] * 2)) if lacking else frame

    def condition(self, column: Column) -> str:
        if len(self.given) == 1:
            raise _ambiguous(column)
        tree = self._tree(column)  # first, since Spark says less of how to mend an ambiguity
        with analysis.refusing("t1 and t2"):
            self.frames[T1].join(self.frames[T2], column).schema  # noqa: B018
        return self._spelled(tree)

    def measure(self, column: Column) -> str:
        table, parts = len(self.given) - 1, parts_of(column)
        if parts.sql and not parts.is_aliased:
            return parts.sql
        if not (parts.sql or is_measure(parts.function)):
            raise InputError(
                f"the Column {quoted(_text_of(column))} is not one measure, such as F.sum('x') or "
                "F.count('*'); select those, and then cast, round or divide the answer's columns"
            )
        with analysis.refusing("t2"):
            name = self.given[table].select(column).columns[0]
        arguments = ", ".join(self._argument(part, table) for part in parts.columns)
        call = f"{parts.function}({'distinct ' * parts.is_distinct}{arguments})"
        return f"{parts.sql or call}\n as {quoted_name(name)}"

    def _argument(self, column: Column, table: int) -> str:
        if _text_of(column) in ("*", "unresolvedstar()"):
            return "*"
        return self._number(column) or f"t2.{quoted_name(self.name_of(column, table))}"

    def _spelled(self, tree: _Tree) -> str:
        column, parts, branches, tables = tree
        function = _SPELLINGS.get(parts.function, parts.function)
        if not tables and (number := self._number(column)):
            return number
        if len(tables) < 2 and function != "and":
            table = min(tables, default=T1)
            return f"{TABLES[table]}.{quoted_name(self.name_of(column, table))}"
        if parts.sql:
            return f"({parts.sql}\n)"
        if not function:
            raise InputError(
                f"the Column {quoted(_text_of(column))} mixes the tables inside one expression; give each "
                "side of a comparison one table, or subtract one from the other"
            )
        arguments = list(map(self._spelled, branches))
        if function in _INFIX and len(arguments) == 2:
            return f"({f' {function} '.join(arguments)})"
        return f"({function}({', '.join(arguments)}))"

    def _tree(self, column: Column) -> _Tree:
        """It goes by the leaves: DataFrames with one source may each take what is meant for the other."""
        parts = parts_of(column)
        branches = list(map(self._tree, parts.columns))
        tables = {table for branch in branches for table in branch.tables}
        return _Tree(column, parts, branches, tables if branches else self._owners(column, parts))

    def _owners(self, column: Column, parts: Dissected) -> set[int]:
        owners = {table for table in (T1, T2) if analysis.resolves(self.given[table], column)}
        if len(owners) < 2:
            return owners or ({T1, T2} if parts.sql else set())
        if not analysis.resolves(self._nothing(), column):
            raise _ambiguous(column)
        return set()

    def _nothing(self) -> DataFrame:
        return self._without_keywords(self.frames[T1].sparkSession.range(0).select())

    def _number(self, constant: Column) -> str | None:
        """A whole one is spelled out, since a difference can be divided only by a constant."""
        if not (
            re.fullmatch(r"-?\d+L?", _text_of(constant)) and analysis.resolves(self._nothing(), constant)
        ):
            return None
        is_whole = isinstance(self._nothing().select(constant).schema[0].dataType, types.IntegralType)
        return f"({_text_of(constant).removesuffix('L')})" if is_whole else None

    def name_of(self, column: Column, table: int) -> str:
        """That of a column of the table, which is added unless it is there."""
        given = self.given[table]
        with analysis.refusing(TABLES[table]):
            alone = given.select(column)
            shown_as = alone.columns[0]
        for its_table, other, name in self._hidden:
            if its_table == table and alone.sameSemantics(given.select(other)):
                return name
        taken = list(map(caseless, self.frames[table].columns))
        has_namesake = taken.count(caseless(shown_as)) == 1 and shown_as in given.columns
        if has_namesake and alone.sameSemantics(given.select(analysis.quoted_path([shown_as]))):
            return shown_as
        name = " ".join(shown_as.split())[:_LONGEST_NAME].strip() or "column"
        while caseless(name) in taken:
            name += "'"
        is_an_order = re.search(r"(ASC|DESC) NULLS (FIRST|LAST)$", _text_of(column))
        if is_an_order or not analysis.resolves(given, sf.struct("*", column)):  # as for F.sum or F.explode
            raise InputError(f"the Column {quoted(shown_as)} does not give one value for each row")
        self.frames[table] = self.frames[table].select("*", column.alias(name, metadata={HIDDEN: shown_as}))
        self._hidden.append((table, column, name))
        return name


def _text_of(column: Column) -> str:
    return repr(column).removeprefix("Column<'").removesuffix("'>")


def _ambiguous(column: Column) -> InputError:
    return InputError(
        f"the Column {quoted(_text_of(column))} could be of either DataFrame; give each an alias, as in "
        "orders.alias('a'), and write F.col('a.user')"
    )
