"""The rows of DataFrames on their way to Python: in few columns, and perhaps shuffled by key first.

For each row that Spark adds to an Arrow batch it weighs every column, which costs more than the values do.
So two tables share their columns where the types allow, and many columns of one type cross as one array.
"""

from collections import Counter
from collections.abc import Sequence
from functools import reduce
from itertools import groupby
from operator import or_

from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sf

from joincount.engines.spark.dataframes import SparkTable
from joincount_udfs.model.datatypes import DomainKind, Nulls, Term
from joincount_udfs.model.plan import T1, T2, Plan
from joincount_udfs.spark.layout import IS_T2, Slots

_FEWEST_IN_AN_ARRAY = 3
_PLAIN = (types.NumericType, types.BooleanType, types.DateType, types.TimestampType, types.TimestampNTZType)


class Crossing:
    """Each column of a table has a slot, which is named s0, s1..."""

    def __init__(self, tables: Sequence[SparkTable], shows_rows: bool) -> None:
        self.tables = tables
        self._sent = [table.sent(shows_rows and table.number == T1) for table in tables]
        wanted = [_numbered(t.kinds(sent.values())) for t, sent in zip(tables, self._sent, strict=True)]
        slots = sorted({slot for own in wanted for slot in own}, key=lambda slot: (slot[0].json(), slot[1]))
        self._kinds = [kind for kind, _ in slots]
        self._slots = [
            dict(zip(sent, map(slots.index, own), strict=True))
            for sent, own in zip(self._sent, wanted, strict=True)
        ]

    def as_they_lie(self) -> tuple[DataFrame, Slots]:
        return self._in_arrays(self._union())

    def by_key(self, plan: Plan, is_sorted: bool) -> tuple[DataFrame, Slots]:
        """No number is given, so Spark sizes the tasks by what the shuffle turns out to hold."""
        keys, nulls = [], []
        for pair, kind in hashed_keys(plan, self.tables):
            keys.append(self._either([self._slot(side, key).cast(kind) for side, key in enumerate(pair)]))
            nulls += [keys[-1].isNull()] if pair[T1].nulls == Nulls.UNKNOWN else []
        rows = self._union()
        if nulls:  # such a row matches nothing, so any task will do for t1's, and t2's need none
            lacks_key = reduce(or_, nulls)
            slots = (sf.col(f"s{self._slots[T1][name]}") for name in self.tables[T1].places)
            keys.append(sf.when(lacks_key, sf.hash(*slots)))
            rows = rows.where(~(sf.col(IS_T2) & lacks_key)) if len(self.tables) > 1 else rows
        return self._in_arrays(rows.repartition(*keys), is_sorted)

    def _slot(self, side: int, term: Term) -> Column:
        return sf.col(f"s{self._slots[min(side, len(self.tables) - 1)][term.column]}")

    def _either(self, columns: Sequence[Column]) -> Column:
        if len(self.tables) == 1:
            return columns[T1]
        return sf.when(sf.col(IS_T2), columns[T2]).otherwise(columns[T1])

    def _union(self) -> DataFrame:
        parts = []
        for table, sent, slots in zip(self.tables, self._sent, self._slots, strict=True):
            own = {slots[name]: sf.col(f"c{place}") for name, place in sent.items()}
            columns = [
                (own[slot] if slot in own else sf.lit(None).cast(kind)).alias(f"s{slot}")
                for slot, kind in enumerate(self._kinds)
            ]
            if len(self.tables) > 1 or not columns:
                columns.append(sf.lit(table.number == T2).alias(IS_T2))
            parts.append(table.frame.select(*columns))
        return reduce(lambda first, second: first.union(second), parts)

    def _in_arrays(self, rows: DataFrame, is_sorted: bool = False) -> tuple[DataFrame, Slots]:
        names, widths = rows.columns, []
        columns: list[Column] = []
        if is_sorted:
            rows = rows.sortWithinPartitions(*names)
        for kind, alike in groupby(zip(self._kinds, names, strict=False), lambda slot: slot[0]):
            slots = [sf.col(name) for _, name in alike]
            if len(slots) >= _FEWEST_IN_AN_ARRAY and (isinstance(kind, _PLAIN) or kind == types.StringType()):
                columns.append(sf.array(*slots).alias(f"a{len(columns)}"))
                widths.append(len(slots))
            else:
                columns += slots
                widths += [1] * len(slots)
        numbers = (table.number for table in self.tables)
        layout = Slots(widths, dict(zip(numbers, self._slots, strict=True)))
        return rows.select(*columns, *names[len(self._kinds) :]), layout


def _numbered(kinds: Sequence[types.DataType]) -> list[tuple[types.DataType, int]]:
    """Each with how many of its type there are up to it."""
    seen, numbered = Counter[types.DataType](), []
    for kind in kinds:
        seen[kind] += 1
        numbered.append((kind, seen[kind]))
    return numbered


def hashed_keys(plan: Plan, tables: Sequence[SparkTable]) -> list[tuple[tuple[Term, Term], types.DataType]]:
    """The keys that Spark can shuffle by, each with a type in which equal values hash alike.

    Its hash makes one value of 0.0 and -0.0, and of all NaNs; but not of an int and a bigint.
    """
    found: list[tuple[tuple[Term, Term], types.DataType]] = []
    for pair in zip(*(side.keys for side in plan.sides), strict=True):
        sides = list(zip((tables[T1], tables[-1]), pair, strict=True))
        if pair[T1].nulls == Nulls.FLAG or any(key.column not in table.places for table, key in sides):
            continue
        first, second = (table.spark_field(key.column).dataType for table, key in sides)
        if first == second:
            found.append((pair, first))
        elif isinstance(first, types.IntegralType) and isinstance(second, types.IntegralType):
            found.append((pair, types.LongType()))
        elif isinstance(first, types.NumericType) and isinstance(second, types.NumericType):
            is_single = pair[T1].domain.kind == DomainKind.FLOAT
            found.append((pair, types.FloatType() if is_single else types.DoubleType()))
    return found
