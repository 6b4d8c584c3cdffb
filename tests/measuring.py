"""Random measures over random joins, and what they come to by a nested loop in exact arithmetic."""

import math
import random
from datetime import date
from decimal import ROUND_HALF_UP, Decimal, localcontext
from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

ONE_SLICE = {
    "true": lambda x, y: True,
    "t1.b > t2.b": lambda x, y: x["b"] > y["b"],
    "t1.b <= t2.b": lambda x, y: x["b"] <= y["b"],
    "t2.b between t1.b - 7 and t1.b": lambda x, y: x["b"] - 7 <= y["b"] <= x["b"],
    "t2.b > t1.b and t2.b < t1.c": lambda x, y: x["b"] < y["b"] < x["c"],
    "t1.b between t2.b and t2.b + 4": lambda x, y: y["b"] <= x["b"] <= y["b"] + 4,
}
TWO_SLICES = {
    "t1.b <> t2.b": lambda x, y: None not in (x["b"], y["b"]) and x["b"] != y["b"],
    "t1.b >= t2.b and t1.b < t2.c": lambda x, y: y["b"] <= x["b"] < y["c"],
    "t1.b > t2.b and t1.b <= t2.c": lambda x, y: y["b"] < x["b"] <= y["c"],
}
ON_T2 = {"t2.kind = 'a'": lambda x, y: y["kind"] == "a", "c > 3": lambda x, y: y["c"] > 3}
NARROWING = {
    "t2.b >= t1.b - 2": lambda x, y: y["b"] >= x["b"] - 2,
    "t2.b > t1.b - 20 and t2.b < t1.b - 1": lambda x, y: x["b"] - 20 < y["b"] < x["b"] - 1,
    "t2.b + 1 <= t1.c and kind <> 'b'": lambda x, y: y["b"] + 1 <= x["c"] and y["kind"] not in ("b", None),
}
KEYS = [
    [7],
    [0] * 20 + list(range(9)),
    list(range(40)),
    ["hot"] * 9 + ["", "k", "y" * 200],
    [-(2**63), 2**62],
]
VALUES = [[5], [0, 1], list(range(30)), list(range(300)), [0] * 30 + list(range(30)), [-(2**61), 3, 4, 2**61]]
MEASURED = {
    "small": (pa.int32(), list(range(-5, 9))),
    "huge": (pa.int64(), [2**63 - 1, 2**63 - 2, 2**62, -(2**63), 1]),
    "tame": (pa.float64(), [0.1, 0.2, -3.7, 1e-9, 12345.678, 0.0, -0.0, 1048576.0, -1048575.99]),
    "wild": (pa.float64(), [0.1, 1.5, -2.25, 5e-324] * 15 + [1e300, 1e300, math.nan, math.inf, -math.inf]),
    "price": (pa.decimal128(9, 2), [Decimal(text) for text in ("0.01", "-7.25", "9999999.99", "3.10")]),
    "vast": (pa.decimal128(30, 3), [Decimal(text) for text in ("9" * 27 + ".999", "-" + "8" * 26, "-0.001")]),
    "word": (pa.string(), ["", "a", "b", "é", "a" * 150, "\U0001f600"]),
    "day": (pa.date32(), [date(1, 1, 1), date(1969, 12, 31), date(2024, 2, 29)]),
    "flag": (pa.bool_(), [True, False]),
}
NUMBERS = ["small", "huge", "tame", "wild", "price", "vast"]


class Measure(NamedTuple):
    function: str
    column: str | None
    filter: str | None

    def sql(self):
        argument = f"distinct t2.{self.column}" if self.function == "distinct" else self.column or "*"
        call = f"{self.function.replace('distinct', 'count')}({argument})"
        return f"{call} filter (where {self.filter})" if self.filter else call


class Case(NamedTuple):
    t1: pa.Table
    t2: pa.Table
    keys: list[str]
    ranged: str
    measures: list[Measure]
    shape: dict  # the keywords that say what a row of the answer is

    @property
    def keywords(self):
        on = " and ".join([*(f"t1.{key} = t2.{key}" for key in self.keys), self.ranged])
        select = ", ".join(f"{measure.sql()} as m{number}" for number, measure in enumerate(self.measures))
        return {"on": on, "select": select, **self.shape}


def draw(seed, sizes=(0, 1, 8, 70, 70, 120)):
    chance = random.Random(seed)
    key_pool, value_pool = chance.choice(KEYS), chance.choice(VALUES)
    pools = {
        "a": (None, key_pool),
        "b": (None, value_pool),
        "c": (None, value_pool),
        "kind": (None, ["a", "b"]),
    }

    def table():
        rows, columns = chance.choice(sizes), {}
        for name, (kind, pool) in (pools | MEASURED).items():
            nulls = chance.choice([0, 0, 0.15])
            values = [None if chance.random() < nulls else chance.choice(pool) for _ in range(rows)]
            columns[name] = pa.array(values, kind or pa.array(pool).type)
        return pa.table({"id": pa.array(range(rows), pa.int64()), **columns})

    t1 = table()
    t2 = t1 if chance.random() < 0.3 else table()
    keys, ranged = chance.choice([["a"], ["a"], ["a", "kind"], []]), chance.choice([*ONE_SLICE, *TWO_SLICES])
    shapes = [
        {},
        {"per": "row"},
        {"per": "row"},
        {"by": chance.sample(["kind", "word", "day", "small", "a"], 2)},
    ]
    shape = chance.choice(shapes + [{"per": "key"}] * bool(keys))
    functions = ["count", "sum", "avg"]
    if ranged in ONE_SLICE:
        functions += ["min", "max"] + ["distinct"] * (shape == {"per": "row"} and chance.random() < 0.5)
    filters = [None, None, *ON_T2, *(() if "t2.c" in ranged else NARROWING)]
    measures = []
    for function in chance.choices(functions, k=chance.randint(1, 5)):
        columns = NUMBERS if function in ("sum", "avg") else [*MEASURED, *[None] * 4 * (function == "count")]
        measures.append(Measure(function, chance.choice(columns), chance.choice(filters)))
    return Case(t1, t2, keys, ranged, measures, shape)


def varied_seeds():
    """The first of some size for each shape of answer, against another table and against itself."""
    seeds = {}
    for seed in range(2000, 2100):
        case = draw(seed)
        if min(len(case.t1), len(case.t2)) > 8 and len(case.measures) > 2:
            seeds.setdefault((case.shape.get("per", "by" in case.shape), case.t1 is case.t2), seed)
    return list(seeds.values())


def _holds(test, x, y):
    try:
        return test(x, y)
    except TypeError:  # a null
        return False


def _measure(measure, pairs):
    test = (ON_T2 | NARROWING).get(measure.filter, lambda x, y: True)
    values = [y.get(measure.column, 1) for x, y in pairs if _holds(test, x, y)]
    values = [value for value in values if value is not None]
    if measure.function == "count":
        return len(values)
    if measure.function == "distinct":
        return len({"NaN" if value != value else value for value in values})
    if not values:
        return None
    if measure.function in ("min", "max"):
        pick = min if measure.function == "min" else max
        return pick(values, key=lambda value: (1, 0) if value != value else (0, value))
    divisor = len(values) if measure.function == "avg" else 1
    if isinstance(values[0], float) and not all(map(math.isfinite, values)):
        return sum(value for value in values if not math.isfinite(value))
    exact = sum(map(Fraction, values)) / divisor
    if isinstance(values[0], float):
        return math.fsum(values) / divisor
    if measure.function == "sum":
        return exact
    if isinstance(values[0], int):
        return float(sum(values)) / divisor
    with localcontext(prec=80):
        places = Decimal(10) ** -(MEASURED[measure.column][0].scale + 4)
        return (Decimal(exact.numerator) / exact.denominator).quantize(places, ROUND_HALF_UP)


def expected(case):
    """For each row of the answer, in order: the values of its first columns, and each measure's."""
    test, t2 = (ONE_SLICE | TWO_SLICES)[case.ranged], case.t2.to_pylist()
    labels = {None: case.shape.get("by", []), "row": ["id"], "key": case.keys}[case.shape.get("per")]
    groups = {} if labels else {(): []}
    for x in case.t1.to_pylist():
        label = tuple(x[name] for name in labels)
        if not (case.shape.get("per") == "key" and None in label):
            same_key = (y for y in t2 if all(x[key] is not None and x[key] == y[key] for key in case.keys))
            groups.setdefault(label, []).extend((x, y) for y in same_key if _holds(test, x, y))
    return labels, {label: [_measure(one, pairs) for one in case.measures] for label, pairs in groups.items()}


def check(case, answer, is_ordered=True):
    labels, wanted = expected(case)
    rows = answer.to_pylist()
    found = {tuple(row[name] for name in labels): row for row in rows}
    assert len(rows) == len(wanted) and found.keys() == wanted.keys(), case.keywords
    assert not is_ordered or list(found) == list(wanted), case.keywords
    for label, values in wanted.items():
        for number, value in enumerate(values):
            ours = found[label][f"m{number}"]
            assert ours == value or (ours != ours and value != value), (
                f"m{number} of {label} is {ours!r}, not {value!r}: {case.keywords}"
            )
