"""Random conditions, types and data, and what the conditions mean in exact arithmetic.

Even seeds stay where SQL engines agree with each other. Odd seeds go to the ends of each type, where those
engines overflow or round, and only `matches_by_row` knows the answer.
"""

import calendar
import math
import operator
import random
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

DAY = 86400
OPERATORS = {"=": operator.eq, "<>": operator.ne, "<": operator.lt, "<=": operator.le}
OPERATORS |= {">": operator.gt, ">=": operator.ge}
MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
ZONES = {"UTC": 0, "+09:00": 9 * 3600}
EPOCH = date(1970, 1, 1)
DATES = ["1969-12-31", "1970-01-01", "2023-02-28", "2024-01-30", "2024-01-31", "2024-02-29", "2024-03-31"]

SIGNED = [pa.int8(), pa.int16(), pa.int32(), pa.int64()]
UNSIGNED = [pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]
DECIMALS = [pa.decimal128(9, 1), pa.decimal128(18, 2), pa.decimal128(30, 4)]
WIDE_DECIMALS = [pa.decimal128(38, 0), pa.decimal128(38, 30), pa.decimal256(76, 2), pa.decimal64(12, 3)]
TIMES = [pa.date32(), pa.timestamp("us"), pa.timestamp("ms"), pa.timestamp("us", "UTC")]
TYPES = {  # those of every seed, and those of odd seeds only
    "integer": (SIGNED, UNSIGNED),
    "exact": (SIGNED + DECIMALS, UNSIGNED + WIDE_DECIMALS),
    "floating": (
        [pa.float64(), pa.float64(), pa.int32()],
        [pa.float32(), pa.int64(), pa.uint64(), *DECIMALS],
    ),
    "text": ([pa.string(), pa.large_string()], [pa.string_view()]),
    "boolean": ([pa.bool_()], []),
    "time": (TIMES, [pa.date64(), pa.timestamp("s"), pa.timestamp("ns"), pa.timestamp("ns", "UTC")]),
}
FAMILIES = ["integer", "exact", "exact", "floating", "floating", "text", "boolean", "time", "time", "time"]


class Offset(NamedTuple):
    sql: str = ""
    amount: Fraction = Fraction(0)
    months: int = 0


class Operand(NamedTuple):
    """A column, or a constant: a table of None, and one value."""

    sql: str
    table: int | None
    values: list  # None, text, a float, or an exact number; times are in seconds
    offset: Offset = Offset()
    zone: int | None = None  # seconds ahead of UTC, for times that have a zone


class Case(NamedTuple):
    t1: pa.Table
    t2: pa.Table
    on: str
    keys: list[str]
    comparisons: list[tuple[Operand, str, Operand]]


def draw_case(seed):
    """Arrow tables t1 and t2, and the text of a condition. t1's `id` numbers its rows."""
    return draw(seed)[:3]


def draw(seed):
    drawer = _Drawer(seed)
    chance = drawer.chance
    keys = [f"k{number}" for number in range(chance.choice([0, 1, 1, 1, 2]))]
    for key in keys:
        drawer.equality(key)
    chance.choice([lambda: None, *[drawer.comparison, drawer.between] * 3])()
    for number in range(chance.choice([0, 0, 0, 1, 2])):
        drawer.restriction(f"f{number}")
    chance.shuffle(drawer.parts)
    return Case(
        *map(pa.table, drawer.columns), " and ".join(drawer.parts) or "true", keys, drawer.comparisons
    )


class _Drawer:
    def __init__(self, seed):
        self.chance, self.is_wild = random.Random(seed), bool(seed % 2)
        self.rows = [self.chance.choice([0, 1, 8, *[30, 50] * 6]) for _ in range(2)]
        self.columns = [{"id": pa.array(range(rows), pa.int64())} for rows in self.rows]
        self.parts, self.comparisons = [], []
        self.zone = "+09:00" if seed % 4 == 1 else "UTC"

    def equality(self, key):
        family = self.chance.choice(FAMILIES)
        left = self.column(0, key, self.type_of(family), is_key=True)
        self.compare(left, "=", self.column(1, f"other_{key}", self.type_of(family), is_key=True))

    def comparison(self):
        family = self.chance.choice(FAMILIES)
        left, right = (self.moved(self.column(t, "v", self.type_of(family)), family) for t in (0, 1))
        self.compare(left, self.chance.choice(["<", "<=", ">", ">=", "<>"]), right)

    def between(self):
        family, table = self.chance.choice(FAMILIES), self.chance.randrange(2)
        point = self.moved(self.column(table, "v", self.type_of(family)), family)
        low = self.column(1 - table, "low", self.type_of(family))
        high = self.chance.choice([low, None]) or self.column(1 - table, "high", self.type_of(family))
        low, high = self.moved(low, family), self.moved(high, family)
        if self.chance.random() < 0.4:
            self.parts.append(f"{point.sql} between {low.sql} and {high.sql}")
            self.comparisons += [(point, ">=", low), (point, "<=", high)]
        else:
            self.compare(point, self.chance.choice([">", ">="]), low)
            self.compare(point, self.chance.choice(["<", "<="]), high)

    def restriction(self, name):
        family = self.chance.choice(FAMILIES)
        column = self.moved(self.column(self.chance.randrange(2), name, self.type_of(family)), family)
        if family == "time":
            day = self.chance.choice(DATES)
            constants = {f"date '{day}'": _seconds(day), f"timestamp '{day} 01:00:00'": _seconds(day) + 3600}
        elif family == "text":
            constants = {"'a'": "a", "''": "", "'é'": "é", "'it''s'": "it's"}
        elif family == "boolean":
            constants = {"true": True, "false": False}
        else:
            numbers = ["0", "1", "-1", "0.5", "0.1"]
            if self.is_wild:
                numbers += [str(2**63), f"-{10**45}"]
            constants = {number: Fraction(number) for number in numbers}
        sql = self.chance.choice(list(constants))
        self.compare(column, self.chance.choice(list(OPERATORS)), Operand(sql, None, [constants[sql]]))

    def compare(self, left, name, right):
        self.comparisons.append((left, name, right))
        forms = [f"{left.sql} {name} {right.sql}", f"({right.sql} {MIRRORED[name]} {left.sql})"]
        self.parts.append(self.chance.choice(forms))

    def type_of(self, family):
        usual, wild = TYPES[family]
        kind = self.chance.choice(usual + wild if self.is_wild else usual)
        return pa.timestamp(kind.unit, self.zone) if getattr(kind, "tz", None) else kind

    def column(self, table, name, kind, is_key=False):
        chance = self.chance
        pool = _usual_values(kind)[: 4 if is_key else None]
        if self.is_wild and chance.random() < 0.6:
            pool += _extreme_values(kind)
        nulls = chance.choice([0, 0, 0.15])
        values = [None if chance.random() < nulls else chance.choice(pool) for _ in range(self.rows[table])]
        array = _array([pool[0], *values], kind)[1:]
        can_encode = kind in (pa.string(), pa.large_string()) or (self.is_wild and kind in SIGNED + TIMES)
        cut = chance.randint(0, len(array))
        chunks = chance.choice([[array], [array[:cut], array[cut:]]])
        if can_encode and chance.random() < 0.3:
            chunks = [chunk.dictionary_encode() for chunk in chunks]
        self.columns[table][name] = pa.chunked_array(chunks)
        return Operand(f"t{table + 1}.{name}", table, values, zone=ZONES.get(getattr(kind, "tz", None)))

    def moved(self, operand, family):
        if family in ("text", "boolean") or self.chance.random() < 0.5:
            return operand
        if family == "time":
            sizes = {"1 day": (DAY, 0), "30 days": (30 * DAY, 0), "1 hour": (3600, 0), "1 month": (0, 1)}
            sizes |= {"1 year": (0, 12), "2 months": (0, 2), "500 milliseconds": (Fraction(1, 2), 0)}
            sizes = {f"interval {text}": size for text, size in sizes.items()}
        else:
            numbers = ["1", "2", "0.1", "0.5"]
            if self.is_wild:
                numbers += [str(2**63 - 1), str(10**40), "0.00001"]
            sizes = {number: (Fraction(number), 0) for number in numbers}
        text, sign = self.chance.choice(list(sizes)), self.chance.choice([1, -1])
        offset = Offset(f" {'+' if sign > 0 else '-'} {text}", *(sign * part for part in sizes[text]))
        return operand._replace(sql=operand.sql + offset.sql, offset=offset)


def _seconds(day):
    return (date.fromisoformat(day) - EPOCH).days * DAY


def _usual_values(kind):
    if pa.types.is_boolean(kind):
        return [False, True]
    if pa.types.is_integer(kind):
        return [0, 1, 2, 3, 5] if kind in UNSIGNED else [0, 1, 2, -1, 3, -2]
    if pa.types.is_decimal(kind):
        tenths = [0, 10, 1, 5, -10, 11, 2, 3, 20] if kind.scale else [0, 10, 20, -10]
        return [Fraction(tenth, 10) for tenth in tenths]
    if pa.types.is_floating(kind):
        values = [0.0, -0.0, math.nan, 1.0, 0.1, 0.2, 0.3, 0.5, -1.0, 2.0, math.inf, -math.inf, -math.nan]
        return np.array(values, f"f{kind.byte_width}").tolist()
    if pa.types.is_temporal(kind):
        days = list(map(_seconds, DATES))
        if pa.types.is_date(kind):
            return days
        return days + [
            day + time for day in days[::2] for time in (3600, -Fraction(1, 2) if kind.unit != "s" else -1)
        ]
    return ["a", "", "A", "é", "a ", "ab", "it's", "\uffee", "\U0001f600", "e\u0301"]


def _extreme_values(kind):
    if pa.types.is_integer(kind):
        low, high = (
            (0, 2**kind.bit_width - 1)
            if kind in UNSIGNED
            else (-(2 ** (kind.bit_width - 1)), 2 ** (kind.bit_width - 1) - 1)
        )
        ends = [low, low + 1, high - 1, high]
        return [*ends, 2**53, 2**53 + 1] if kind.bit_width == 64 else ends
    if pa.types.is_decimal(kind):
        most = 10**kind.precision - 1
        return [Fraction(ticks, 10**kind.scale) for ticks in (most, most - 1, -most, 1)]
    if pa.types.is_floating(kind):
        limits = np.finfo(f"f{kind.byte_width}")
        return [float(limits.max), float(limits.min), float(limits.smallest_subnormal), 2.0**53, 2.0**63]
    if pa.types.is_date(kind):
        return [-(2**31) * DAY, (2**31 - 1) * DAY, _seconds("0001-01-01"), _seconds("9999-12-31")]
    if pa.types.is_timestamp(kind):
        return [Fraction(ticks, TICKS[kind.unit]) for ticks in (-(2**63), 2**63 - 2, 2**63 - 1, 1)]
    return [] if pa.types.is_boolean(kind) else ["a\0", "z" * 300, "z" * 301]


def _array(values, kind):
    def converted(convert, storage):
        return pa.array([None if value is None else convert(value) for value in values], storage)

    if pa.types.is_decimal(kind):
        return converted(lambda value: Decimal(f"{value * 10**kind.scale}e-{kind.scale}"), kind)
    if kind == pa.date32():
        return converted(lambda value: value // DAY, pa.int32()).view(kind)
    if pa.types.is_temporal(kind):
        return converted(lambda value: int(value * TICKS[getattr(kind, "unit", "ms")]), pa.int64()).view(kind)
    return pa.array(values, kind)


def _add_months(seconds, months):
    days, time = divmod(seconds, DAY)
    cycles, days = divmod(days, 146097)  # the calendar repeats every 400 years
    day = EPOCH + timedelta(days)
    year, month = divmod(day.year * 12 + day.month - 1 + months, 12)
    day = date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))
    return ((day - EPOCH).days + cycles * 146097) * DAY + time


def _evaluated(operand):
    """A case has one zone, at a fixed offset, so all of its times can be compared by that zone's clocks."""

    def move(value):
        if value is not None and operand.zone:
            value += operand.zone
        if value is None or not operand.offset.sql:
            return value
        if isinstance(value, float):
            return value + float(operand.offset.amount)
        return (
            _add_months(value, operand.offset.months) if operand.offset.months else value
        ) + operand.offset.amount

    return list(map(move, operand.values))


def _holds(left, name, right):
    if left is None or right is None:
        return False
    if isinstance(left, float) or isinstance(right, float):
        left, right = ((1, 0.0) if math.isnan(value) else (0, float(value)) for value in (left, right))
    return OPERATORS[name](left, right)


def matches_by_row(case):
    pairs = [(i, j) for i in range(case.t1.num_rows) for j in range(case.t2.num_rows)]
    for left, name, right in case.comparisons:
        lefts, rights = _evaluated(left), _evaluated(right)
        pairs = [
            pair
            for pair in pairs
            if _holds(lefts[pair[left.table]], name, rights[0 if right.table is None else pair[right.table]])
        ]
    return np.bincount([i for i, _ in pairs], minlength=case.t1.num_rows).tolist()


def matches_by_key(case, matches):
    """The first row of each key of t1, and the key's matches."""
    firsts, totals = {}, {}
    for row, key in enumerate(
        zip(*(left.values for left, _, _ in case.comparisons[: len(case.keys)]), strict=True)
    ):
        if None not in key:
            first = firsts.setdefault(tuple("NaN" if value != value else value for value in key), row)
            totals[first] = totals.get(first, 0) + matches[row]
    return totals
