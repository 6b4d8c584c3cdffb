"""Exports of other tools: what is shown of them, and that only their odd rows take a slow way."""

import csv
import random
from datetime import UTC, datetime, timedelta, timezone

import pyarrow as pa
import pytest
from export_cases import ENDLESS, IN_PERIOD, LAST_DAY, NOON
from input_files import write_table

import joincount
from joincount.planning.planner import Planner
from joincount_udfs.read.csv import tidying
from joincount_udfs.read.spelling import numbers

pytestmark = pytest.mark.oldest


def as_spark_writes(text):
    if not any(mark in text for mark in ',"\n'):
        return text
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@pytest.mark.parametrize("seed", range(24))
def test_any_text_comes_back_from_either_way_of_quoting(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    for module in ("joincount_udfs.read.csv.chunks", "joincount.sources.tables"):
        monkeypatch.setattr(f"{module}.CHUNK_BYTES", chance.choice([90, 400, 1 << 20]))
    texts = [
        "".join(chance.choices('xy,"\\\n', [6, 6, 1, 1, 1, 0.5], k=chance.randint(1, 7))) for _ in range(60)
    ]
    texts = ['say "so", x', *texts]
    with open(path := tmp_path / "t.csv", "w", newline="") as file:
        file.write("a,note,b\n")
        if seed % 2:
            file.writelines(f"1,{as_spark_writes(text)},{row}\n" for row, text in enumerate(texts))
        else:
            quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
            csv.writer(file, quoting=quoting).writerows((1, text, row) for row, text in enumerate(texts))
    answer = joincount.count_per_row(path, path)
    assert answer["note"].to_pylist() == texts
    assert answer["matches"].to_pylist() == list(range(len(texts)))


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S.%f UTC",
        "%d/%m/%Y %H:%M:%S",
        "%-m/%-d/%Y %-I:%M:%S %p",
        "%-d %b %Y %H:%M:%S",
        "%A, %B %-d, %Y at %I:%M:%S %p",
        "%a, %d %b %Y %H:%M:%S %z",
        "%d/%b/%Y:%H:%M:%S %z",
        "%d%b%Y:%H:%M:%S",
        "%a %b %e %H:%M:%S UTC %Y",
    ],
)
def test_times_are_read_as_python_wrote_them(form, tmp_path):
    chance, start = random.Random(form), datetime(1890, 1, 1, tzinfo=UTC)
    times = sorted(start + timedelta(seconds=chance.randrange(7 * 10**9)) for _ in range(500))
    zones = [timezone(timedelta(minutes=minutes)) for minutes in ((-450, 0, 330) if "%z" in form else (0,))]
    path = write_table(
        "a\tb\n" + "".join(f"1\t{t.astimezone(chance.choice(zones)):{form}}\n" for t in times), tmp_path
    )
    read = joincount.count_per_row(path, path)["b"].cast(pa.timestamp("s")).to_pylist()
    assert read == [time.replace(tzinfo=None) for time in times]


@pytest.mark.parametrize("periods", [ENDLESS, LAST_DAY])
def test_far_times_are_shown_as_written_and_never_measured(periods, tmp_path):
    t1, t2 = write_table(periods, tmp_path / "t1"), write_table(NOON, tmp_path / "t2")
    shown = joincount.count_per_row(t1, t2, "t2.at < t1.until")["until"].to_pylist()
    assert shown == [line.split(",")[1] for line in periods.splitlines()[1:]]
    assert joincount.aggregate(t2, t1, "count(t2.until) as n", IN_PERIOD).to_pylist() == [{"n": 2}]
    with pytest.raises(joincount.InputError, match=r"t2\.until holds infinity.*not shown or measured"):
        joincount.aggregate(t2, t1, "max(t2.until)", "t1.at < t2.until")
    with pytest.raises(joincount.InputError, match=r"t1\.until holds infinity"):
        joincount.aggregate(t1, t2, "count(*)", "t2.at < t1.until", by="until")


def test_advice_that_keeps_the_rows_comes_first(tmp_path):
    path = write_table("a,b\n1,1\n1,2\n1,X\n", tmp_path)
    with pytest.raises(joincount.InputError, match=r"'X' is not a number.*type='b=text'.*Only if.*`null`"):
        joincount.count(path, path)


def test_a_column_that_is_shown_has_to_be_in_the_encoding(tmp_path):
    path = write_table(b"a,note,b\n3,x,25\n4,caf\xe9,12\n", tmp_path)
    with pytest.raises(joincount.InputError, match="is not UTF-8 text; `encoding`"):
        joincount.count_per_row(path, path)


@pytest.mark.parametrize(
    ("values", "advice"), [([[1]], "FILE.parquet"), ([pa.MonthDayNano([0, 1, 0])], "cast it first")]
)
def test_a_column_that_csv_cannot_hold_is_named(values, advice, tmp_path):
    table = pa.table({"a": [1], "b": [2], "odd": values})
    with pytest.raises(joincount.InputError, match=f"column 'odd'.*{advice}"):
        joincount.count_per_row(table, table, output=tmp_path / "out.csv")


UNTIDY_ROWS = {
    "inch marks": '1,{},12" pipe',
    "spaces before quotes": '1, {}, "pipe"',
    "stray commas": "1,{},x,,\n2,0,x",
    "stray empty quotes": '1,{},x,"", ""\n""\n2,0,"x",""',
    "line breaks in quotes": '1,{},"x\ny"',
    "blank rows, comments and headers": "1,{},x\n,,\n \n# so\na,b,note",
    "backslashes": '1,{},"say \\"so\\", x"',
    "signs and thousands": '1,"+{},000,000",x',
}


@pytest.mark.parametrize("name", UNTIDY_ROWS)
def test_untidy_rows_are_scanned_once_and_not_in_python(name, tmp_path, monkeypatch):
    for module in ("joincount_udfs.read.csv.chunks", "joincount.sources.tables"):
        monkeypatch.setattr(f"{module}.CHUNK_BYTES", 1 << 12)
    calls = []
    for owner, function in ((tidying.Records, "record"), (numbers, "_digit_by_digit"), (Planner, "accept")):
        real = getattr(owner, function)
        monkeypatch.setattr(
            owner, function, lambda *given, real=real: calls.append(real.__name__) or real(*given)
        )
    t1 = write_table(
        "a,b,note\n" + "".join(UNTIDY_ROWS[name].format(n % 900 + 1) + "\n" for n in range(2000)),
        tmp_path / "t1",
    )
    assert joincount.count(t1, write_table("a,b\n1,0\n", tmp_path / "t2")) == 2000
    assert calls == ["accept"]
