"""One table in random dialects, shardings and read-split sizes."""

import bz2
import gzip
import random
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pytest
from input_files import parquet, write_table, zipped

import joincount
from joincount_udfs.model.errors import InputError

SEEDS = 60
KEYS = [
    [1, 2, 3],
    [-7, 0, 2**63 - 1],
    [10**20, 10**20 + 1],
    ["oak", "Scots pine", "Åre", 'a "b", c', "x;y|z"],
]
VALUES = [
    list(range(-9, 40)),
    [n / 4 for n in range(-9, 40)],
    [*range(30), 2**70],
    [date(2023, 12, 25) + timedelta(n) for n in range(0, 90, 3)],
]
NOTES = ["fine", "so so", "", "1,2;3", 'a 7" nail', "one\n2,3,4\n5;6;7\r\n", '"', "ü"]
PACKERS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    ".zip": lambda data: zipped(data=data),
}


class Dialect(NamedTuple):
    chance: random.Random
    delimiter: str
    line_ends: list[str]
    quoting: float
    padding: float
    variety: float  # of the spellings of a number
    blanks: float
    trailing: bool
    backslashes: bool

    @classmethod
    def draw(cls, chance):
        line_ends = chance.choice([["\n"], ["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"]])
        rates = (chance.choice([0, 0, 0.03, most]) for most in (1, 1, 1, 0.3))
        return cls(
            chance, chance.choice(",,\t;| "), line_ends, *rates, chance.random() < 0.15, chance.random() < 0.3
        )

    def sometimes(self, rate):
        return self.chance.random() < rate

    def cell(self, text):
        needs_quotes = any(mark in text for mark in self.delimiter + '"\r\n')
        if needs_quotes or self.sometimes(self.quoting) or (self.delimiter == " " and not text):
            text = '"' + text.replace('"', '\\"' if self.backslashes else '""') + '"'
        return f" {text}  " if self.sometimes(self.padding) else text

    def line(self, texts):
        end = self.delimiter * self.trailing + self.chance.choice(self.line_ends)
        return self.delimiter.join(map(self.cell, texts)) + end

    def blank(self):
        return self.chance.choice(["", "  ", self.delimiter, self.delimiter * 2]) + self.line_ends[0]


def spell(value, dialect, style, is_key):
    chance = dialect.chance
    if value is None:
        return chance.choice(["", "\\N"])
    if isinstance(value, date):
        return value.strftime(style.date_format)
    if isinstance(value, float):
        return str(value).replace(".", style.decimal_mark)
    if isinstance(value, int) and dialect.sometimes(dialect.variety):
        others = [] if is_key else [f"{value:04}", f"{value}e0"]  # in a key, these beside 1 are refused
        return chance.choice([f"{value:+}", f"{value}.0", *others])
    return str(value)


class Style(NamedTuple):
    """What the shards of one table agree on."""

    date_format: str
    decimal_mark: str


def draw_tables(chance):
    keys, values, notes = chance.choice(KEYS), chance.choice(VALUES), chance.choice([NOTES[:1], NOTES])

    def draw(pool):
        return None if chance.random() < 0.05 else chance.choice(pool)

    def rows(count):
        drawn = [{"a": draw(keys), "b": draw(values), "note": chance.choice(notes)} for _ in range(count)]
        # A row of nothing is blank, and the first row settles which is the day.
        filled = [row for row in drawn if (row["a"], row["b"]) != (None, None)]
        return [{"a": keys[0], "b": values[0], "note": notes[0]}] * 2 + filled

    return rows(chance.choice([3, 15, 50])), rows(chance.choice([3, 15]))


def render(rows, chance):
    """The table's files, and the file and line on which each row starts."""
    style = Style(
        chance.choice(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d"]), chance.choice("..,")
    )
    columns = chance.choice([["a", "b"], ["a", "b", "note"]])
    # Only numbers under no header are sure to be taken for data.
    is_numeric = not any(isinstance(row["a"], str) for row in rows) and style.decimal_mark == "."
    headers = chance.choice(["all", "all", "some", "none"]) if is_numeric else "all"
    order = columns if headers == "none" else chance.sample(columns, len(columns))
    cuts = sorted(chance.choices(range(len(rows) + 1), k=chance.choice([0, 0, 1, 5])))
    headed_shard = chance.randrange(len(cuts) + 1)
    files, places, first_delimiter = {}, [], chance.choice(",\t;|")
    for number, (start, stop) in enumerate(pairwise([0, *cuts, len(rows)])):
        dialect, suffix = Dialect.draw(chance), chance.choice([*PACKERS, *[""] * 8])
        if isinstance(rows[0]["b"], date) and style.date_format.endswith("%Y"):
            dialect = dialect._replace(delimiter=first_delimiter)  # or the first row would not settle the day
        name, text = f"part-{number}.csv{suffix}", chance.choice(["", "", "\ufeff"])
        order = chance.sample(columns, len(columns)) if headers == "all" else order
        header = dialect.line(chance.choice([order, [column.upper() for column in order]]))
        is_headed = headers == "all" or (headers == "some" and number == headed_shard)
        if is_headed:
            title = chance.choice(
                ["", "", "Stocktaking\n\n", "Export of a small shop\r\nmade by Mo for the books\r\n"]
            )
            text += title + header
        elif dialect.delimiter == " ":  # a few bare rows cannot show that spaces separate them
            dialect = dialect._replace(delimiter="\t")
        for row in rows[start:stop]:
            if dialect.sometimes(dialect.blanks):
                text += header if is_headed and dialect.sometimes(0.3) else dialect.blank()
            places.append((name, text.count("\n") + text.count("\r") - text.count("\r\n") + 1))
            text += dialect.line(spell(row[column], dialect, style, column == "a") for column in order)
        files[name] = PACKERS[suffix]((text.rstrip("\r\n") if dialect.sometimes(0.2) else text).encode())
    return files, places


@pytest.fixture
def chance(seed, tiny_cuts, monkeypatch):
    chance = random.Random(seed)
    tiny_cuts(chance, spills=False)
    chunk_bytes = chance.choice([61, 200, 700, 1 << 20])
    for module in (
        "joincount_udfs.read.csv.chunks",
        "joincount_udfs.read.reader",
        "joincount.sources.tables",
    ):
        monkeypatch.setattr(f"{module}.CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr("joincount_udfs.read.csv.chunks.HEAD_BYTES", chance.choice([300, 1 << 14]))
    monkeypatch.setattr("joincount.sources.tables.PROBE_BYTES", chance.choice([8, 60, 1 << 12]))
    return chance


def matches(x, t2):
    return sum(None not in (x["a"], x["b"], y["b"]) and x["a"] == y["a"] and x["b"] > y["b"] for y in t2)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_dialect_gives_the_same_counts(chance, tmp_path):
    t1, t2 = draw_tables(chance)
    paths = [write_table(render(rows, chance)[0], tmp_path / name) for name, rows in (("t1", t1), ("t2", t2))]
    expected = [matches(row, t2) for row in t1]

    assert joincount.count(*paths) == sum(expected)
    assert joincount.count_per_row(*paths)["matches"].to_pylist() == expected


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_bad_value_is_reported_with_its_true_line(chance, tmp_path):
    t1, t2 = draw_tables(chance)
    planted = chance.randrange(len(t1) + 1)
    t1.insert(planted, t1[0] | {"b": "unknown"})
    files, places = render(t1, chance)
    paths = write_table(files, tmp_path / "t1"), write_table(render(t2, chance)[0], tmp_path / "t2")

    with pytest.raises(InputError, match="{}, line {}: .*unknown".format(*places[planted])):
        joincount.count(*paths)


def damage(data, chance):
    for _ in range(chance.choice([1, 1, 3, 10])):
        place = chance.randrange(len(data) + 1)
        junk = chance.choice(
            [b"", b'"', b"\0", b"\xff", b"\n", b"\r", b",", b"e999", b"-", chance.randbytes(4)]
        )
        data = data[:place] + junk + data[place + chance.choice([0, 1, len(junk), len(junk), 20, 10**6]) :]
    return data


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_damaged_file_gives_a_count_or_a_refusal(chance, tmp_path):
    t1, t2 = draw_tables(chance)
    files = render(t1, chance)[0]
    if chance.random() < 0.15:
        files = {"data.parquet": parquet(a=[1, 2, None] * 9, b=list(range(27)))}
    name = chance.choice(list(files))
    files[name] = damage(files[name], chance)
    paths = write_table(files, tmp_path / "t1"), write_table(render(t2, chance)[0], tmp_path / "t2")

    try:
        count = joincount.count(*paths, timeout=30)
    except InputError as refusal:
        assert "t1" in str(refusal)
        return
    try:
        assert count == sum(joincount.count_per_row(*paths, timeout=30)["matches"].to_pylist())
    except InputError as refusal:  # in a column that only the rows show
        assert "is not UTF-8 text" in str(refusal)
