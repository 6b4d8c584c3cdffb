"""One body of tests for all four engines."""

import random
from collections import Counter
from concurrent.futures import CancelledError

import drawing
import duckdb
import measuring
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from schedulers import PATIENCE, staircase, wait_for_counts_to_end, wait_until

import joincount

BETWEEN = "t1.k = t2.k and t2.b between t1.b - 5 and t1.b"


@pytest.fixture(params=["local", "spark", "dask", "celery"])
def engine(request, scratch):
    """The keywords that choose the engine. Whatever a test does, the scratch folder must end empty."""
    live = {
        "local": lambda: "local",
        "spark": lambda: request.getfixturevalue("spark"),
        "dask": lambda: request.getfixturevalue("dask_client"),
        "celery": lambda: request.getfixturevalue("celery_broker").app,
    }
    yield {"engine": live[request.param](), "scratch": scratch}
    assert list(scratch.iterdir()) == []


class SmallPieces:
    """In place of chance, for `tiny_cuts`: seven partitions, a few units a table, and some spilling."""

    def choice(self, options):
        return next(wanted for wanted in (7, 3000, 9000, 2000, options[-1]) if wanted in options)


@pytest.fixture
def rows(tiny_cuts):
    """Two tables with a hot key, ties and nulls."""
    tiny_cuts(SmallPieces())
    chance = random.Random(1)
    keys = [0] * 20 + [*range(20), None]

    def row(number):
        a = chance.choice(keys)
        return {"id": number, "a": a, "k": f"k{a}", "b": chance.choice([*range(40), None])}

    return [[row(number) for number in range(400)] for _ in range(2)]


@pytest.fixture
def folders(rows, tmp_path):
    for name, table in zip(("t1", "t2"), rows, strict=True):
        (tmp_path / name).mkdir()
        for shard in range(2):
            part = pd.DataFrame(table[200 * shard : 200 * (shard + 1)], dtype=object)
            part.to_csv(tmp_path / name / f"{shard}.csv", index=False)
    return tmp_path / "t1", tmp_path / "t2"


def matches(t1, t2, key="a", test=lambda x, y: x > y):
    def is_match(x, y):
        return None not in (x[key], x["b"], y["b"]) and x[key] == y[key] and test(x["b"], y["b"])

    return [sum(is_match(x, y) for y in t2) for x in t1]


def listed(table):
    """Rows in t1's order, which Spark does not keep."""
    if hasattr(table, "toArrow"):
        return sorted(table.toArrow().to_pylist(), key=lambda row: int(row.get("id", 0)))
    return table.to_pylist()


def test_total(engine, rows, folders):
    assert joincount.count(*folders, **engine) == sum(matches(*rows))


def test_total_of_a_range_on_text_keys(engine, rows, folders):
    expected = matches(*rows, "k", lambda x, y: x - 5 <= y <= x)
    assert joincount.count(*folders, BETWEEN, **engine) == sum(expected)


def test_per_key(engine, rows, folders):
    expected = Counter()
    for row, found in zip(rows[0], matches(*rows), strict=True):
        expected[row["a"]] += found
    del expected[None]
    answer = listed(joincount.count_per_key(*folders, **engine))
    assert sorted((row["a"], row["matches"]) for row in answer) == sorted(expected.items())


def test_per_row(engine, rows, folders):
    answer = listed(joincount.count_per_row(*folders, **engine))
    assert [(int(row["id"]), row["matches"]) for row in answer] == list(enumerate(matches(*rows)))


def test_per_row_to_a_file(engine, rows, folders, tmp_path):
    joincount.count_per_row(*folders, output=tmp_path / "out.parquet", **engine)
    answer = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert sorted((int(row["id"]), row["matches"]) for row in answer) == list(enumerate(matches(*rows)))


def test_frames_come_back_in_their_own_kind(engine, rows):
    t1, t2 = pd.DataFrame(rows[0], index=range(1000, 1400)), pl.DataFrame(rows[1])
    answer = joincount.count_per_row(t1, t2, **engine)
    pd.testing.assert_frame_equal(answer, t1.assign(matches=matches(*rows)))


def in_arrow(answer):
    return answer.toArrow() if hasattr(answer, "toArrow") else answer


@pytest.mark.parametrize("seed", range(700, 708))
def test_drawn_types_and_filters_per_row(engine, seed, tiny_cuts):
    if seed % 4:
        tiny_cuts(random.Random(seed))
    case = drawing.draw(seed)
    expected = drawing.matches_by_row(case)
    assert joincount.count_per_row(case.t1, case.t2, case.on, **engine)["matches"].to_pylist() == expected


# Between them these have every shape of answer, with and without a self join.
@pytest.mark.parametrize("seed", measuring.varied_seeds())
def test_drawn_measures(engine, seed, tiny_cuts):
    tiny_cuts(SmallPieces())
    case = measuring.draw(seed)
    answer = joincount.aggregate(case.t1, case.t2, **case.keywords, **engine)
    measuring.check(case, answer, is_ordered="by" not in case.shape)


def test_rolling_and_sql_on_files(engine, rows, folders):
    found = listed(joincount.rolling(folders[0], "k", "b", 6, select="count(*) as n", **engine))
    assert [row["n_6"] for row in found] == matches(rows[0], rows[0], "k", lambda x, y: x - 6 < y <= x)
    query = (
        "select x.k, count(*) as n from t1 x left join t2 y on x.a = y.a and x.b > y.b group by 1 order by 1"
    )
    expected = Counter()
    for row, count in zip(rows[0], matches(*rows), strict=True):
        expected[row["k"]] += max(count, 1)
    answer = in_arrow(joincount.sql(query, dict(zip(("t1", "t2"), folders, strict=True)), **engine))
    assert [tuple(row.values()) for row in answer.to_pylist()] == sorted(expected.items())


def test_an_empty_table(engine, rows):
    table = pa.Table.from_pylist(rows[0])
    answer = joincount.count_per_row(table.slice(0, 0), table, **engine)
    assert (answer.num_rows, answer.column_names) == (0, [*table.column_names, "matches"])


def test_a_bad_row_that_the_sample_misses_is_named(engine, stairs, tmp_path):
    (bad := tmp_path / "bad.csv").write_text(staircase(200_000) + "1,2,3,4\n" + staircase(50_000)[4:])
    with pytest.raises(joincount.InputError, match=r"bad\.csv, line 200002"):
        joincount.count(bad, stairs, **engine)


def test_a_value_that_the_sample_misses_changes_the_plan(engine, stairs, tmp_path):
    (late := tmp_path / "late.csv").write_text("a,b\n" + "1,0\n" * 200_000 + "1,2.5\n" + "1,0\n" * 200_000)
    assert joincount.count(late, stairs, **engine) == 3


def test_a_file_changed_between_two_runs_gives_the_new_answer(engine, stairs):
    assert joincount.count(stairs, stairs, **engine) == 4950
    stairs.write_text(stairs.read_text().replace("1,99", "2,99"))
    assert joincount.count(stairs, stairs, **engine) == 4851


def test_a_timeout_stops_the_work_and_leaves_the_engine_usable(engine, endless, stairs):
    with pytest.raises(TimeoutError, match="timed out after 2 s") as raised:
        joincount.submit(*endless, timeout=2, **engine).result(PATIENCE)
    assert isinstance(raised.value, joincount.JoinCountError)
    assert joincount.count(stairs, stairs, timeout=PATIENCE, **engine) == 4950


def test_cancel_stops_the_work_and_leaves_the_engine_usable(engine, endless, stairs):
    future = joincount.submit(*endless, **engine)
    wait_until(lambda: future.progress > 0 or future.done())
    with pytest.raises(TimeoutError):
        future.result(0.5)
    assert future.cancel()
    with pytest.raises(CancelledError):
        future.result()
    wait_for_counts_to_end()
    assert joincount.count(stairs, stairs, timeout=PATIENCE, **engine) == 4950


@pytest.mark.parametrize(
    "on",
    [
        "t1.a = t2.a and t1.b < t2.id % 50 and t2.b < t1.id % 50 and t1.id <> t2.id",
        "upper(t1.k) is not distinct from upper(t2.k) and (abs(t1.b/10 - t2.b/10) <= 0.3 or t2.b is null)",
    ],
)
def test_expressions_and_two_ranges(engine, rows, folders, on, tmp_path):
    t1, t2 = map(pa.Table.from_pylist, rows)  # noqa: RUF059  # DuckDB finds them by name
    select = "count(*) as n, sum(t2.b * 2) as total"
    expected = duckdb.sql(f"select t1.id, {select} from t1 join t2 on {on} group by 1 order by 1").fetchall()
    assert joincount.count(*folders, on, **engine) == sum(n for _, n, _ in expected)
    joincount.aggregate(*folders, select, on=on, per="row", output=tmp_path / "rows.csv", **engine)
    assert (
        duckdb.sql(f"select id, n, total from '{tmp_path}/rows.csv' where n > 0 order by 1").fetchall()
        == expected
    )
    joincount.count_per_key(*folders, on, output=tmp_path / "keys.csv", **engine)
    assert pd.read_csv(tmp_path / "keys.csv").matches.sum() == sum(n for _, n, _ in expected)
    with pytest.raises(joincount.InputError, match="divides by zero"):
        joincount.count(*folders, "t1.a = t2.a and t1.b > 1 / t2.b", **engine)
