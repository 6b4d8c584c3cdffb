"""What a column means beyond its Arrow type: the order of its categories, a collation, infinity."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest
LEVELS = ["low", "medium", "high"]
VALUES = ["high", "low", None, "medium", "low", "high", "medium"]
ENUM = "enum('low', 'medium', 'high')"


def ordered(values, categories=LEVELS):
    return pd.DataFrame({"id": range(len(values)), "level": pd.Categorical(values, categories, ordered=True)})


@pytest.fixture
def connection():
    with duckdb.connect() as connection:
        connection.register("plain", pa.table({"id": range(len(VALUES)), "level": VALUES}))
        connection.execute(f"create table t as select id, level::{ENUM} as level from plain")
        yield connection


@pytest.fixture(params=["pandas", "arrow", "polars", "lazy", "relation", "parquet"])
def levels(request, connection, tmp_path):
    frame = pl.DataFrame({"id": range(len(VALUES)), "level": pl.Series(VALUES, dtype=pl.Enum(LEVELS))})
    ordered(VALUES).to_parquet(tmp_path / "t.parquet", row_group_size=2)
    return {
        "pandas": ordered(VALUES),
        "arrow": pa.table(ordered(VALUES)),
        "polars": frame,
        "lazy": frame.lazy(),
        "relation": connection.table("t"),
        "parquet": tmp_path / "t.parquet",
    }[request.param]


@pytest.mark.parametrize(
    "query",
    [
        "select x.id, count(*) n from t x join t y on y.level < x.level group by 1 order by 1",
        "select x.id, max(y.level), min(y.level) from t x left join t y on y.id < x.id group by 1 order by 1",
        "select count(*) from t x join t y on x.level = y.level and y.level >= {medium}",
        "select count(*) from t x join t y using (id) where y.level between {low} and {medium} or y.id = 0",
        "select count(*) from t x join t y on x.level <= y.level or y.level is null",
        "select count(*) from t x join t y on coalesce(x.level, {low}) < y.level",
        "select max(least(y.level, {medium})) from t x join t y on x.id = y.id where y.level is not null",
        "select count(*) from t x join t y on cast(x.level as string) < lower(y.level) and x.id < 2",
        "select x.level, count(*) from t x join t y using (level) group by 1 order by 1 desc",
        "select x.id, max(y.level) m from t x join t y using (id) group by 1 "
        "order by m nulls last, 1 limit 5",
    ],
)
def test_ordered_categories_keep_their_order(levels, connection, query):
    found = joincount.sql(query.format_map({level: f"'{level}'" for level in LEVELS}), {"t": levels})
    expected = connection.sql(query.format_map({level: f"'{level}'::{ENUM}" for level in LEVELS})).fetchall()
    assert [tuple(row.values()) for row in pa.table(found).to_pylist()] == expected


def test_numbers_may_be_ordered_categories_too():
    ranks = ordered([3, 1, 2], [3, 2, 1])
    answer = joincount.aggregate(
        ranks, ranks, "max(level) m, sum(level) s", "t2.level <= t1.level", per="row"
    )
    assert (answer.m.tolist(), answer.s.tolist()) == ([3, 1, 2], [3, 6, 5])
    stars = ordered([3, 1, 2], [1, 2, 3])
    assert joincount.count(stars, stars, "t1.id = t2.id and t1.level > 1.5") == 2


def test_text_takes_the_order_of_the_categories_that_it_meets():
    assert joincount.count(ordered(VALUES), pa.table({"level": ["medium"]}), "t1.level > t2.level") == 2


@pytest.mark.parametrize(
    ("other", "on", "message"),
    [
        (ordered(LEVELS, LEVELS[::-1]), "t1.level < t2.level", "'low < medium < high' and .* two orders"),
        (pa.table({"level": ["severe"]}), "t1.level < t2.level", "'severe' has no place in the order"),
        (ordered(LEVELS), "t1.id = t2.id and t1.level < 'severe'", "'severe' has no place in the order"),
    ],
)
def test_what_has_no_place_in_the_order_is_refused(other, on, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(ordered(VALUES), other, on)


def test_equality_needs_no_order():
    assert joincount.count(ordered(VALUES), ordered(LEVELS, LEVELS[::-1]), "t1.level = t2.level") == 6


def test_unordered_categories_compare_as_their_values():
    frame = pd.DataFrame({"level": pd.Categorical(LEVELS, LEVELS)})
    assert joincount.count_per_row(frame, frame, "t2.level < t1.level").matches.tolist() == [1, 2, 0]


@pytest.mark.parametrize("call", [joincount.count, joincount.count_per_row])
@pytest.mark.parametrize(
    ("column", "message"),
    [
        *((f"'x' collate {name}", "has a collation") for name in ("nocase", "noaccent", "nfc", "de")),
        ("timetz '10:00:00+02'", "is TIME WITH TIME ZONE"),
        ("1::uhugeint", "is UHUGEINT"),
    ],
)
def test_what_a_relation_would_lose_is_refused_where_it_is_used(call, column, message, connection):
    relation = connection.sql(f"select {column} as a, 'x' as b")
    with pytest.raises(joincount.InputError, match=f"t1.a {message}"):
        call(relation, relation, "t1.a = t2.a")
    assert joincount.count_per_row(relation, relation, "t1.b = t2.b")["matches"].to_pylist() == [1]


def test_a_collation_can_be_taken_off(connection):
    relation = connection.sql(
        "select lower(a collate nocase) collate posix as a from (values ('x'), ('X')) v(a)"
    )
    assert joincount.count(relation, relation, "t1.a = t2.a") == 4


@pytest.fixture(params=["relation", "parquet"])
def periods(request, connection, tmp_path):
    days = "('2024-01-01'), ('infinity'), ('-infinity'), (null)"
    connection.execute(
        f"create table p as select v::date as day, v::timestamp as ts from (values {days}) v(v)"
    )
    connection.table("p").write_parquet(path := str(tmp_path / "p.parquet"))
    return connection.table("p") if request.param == "relation" else path


@pytest.mark.parametrize(
    "on",
    [
        "t1.day = t2.ts",
        "t1.day >= t2.ts",
        "t1.ts - interval 1 day < t2.ts",
        "t1.day + 1 > t2.day",
        "coalesce(t1.day, date '2000-01-01') > t2.day",
    ],
)
def test_duckdbs_infinity_stays_infinite(periods, connection, on):
    expected = connection.sql(f"select count(*) from p t1 join p t2 on {on}").fetchall()[0][0]
    assert joincount.count(periods, periods, on) == expected


def test_duckdbs_infinity_comes_back_as_it_was_and_enters_no_function(periods, connection):
    answer = joincount.aggregate(periods, periods, "max(day) as d, min(ts) as t", "true")
    assert connection.from_arrow(answer).project("d::text, t::text").fetchall() == [("infinity", "-infinity")]
    with pytest.raises(joincount.InputError, match=r"t1\.day holds infinity"):
        joincount.count(periods, periods, "year(t1.day) = year(t2.ts)")


def test_infinity_is_not_written_as_a_wrong_date(periods, tmp_path):
    with pytest.raises(joincount.InputError, match="CSV cannot hold the infinity in 'day'"):
        joincount.count_per_row(periods, periods, "true", output=tmp_path / "out.csv")


@pytest.mark.parametrize(("module", "version"), [(pl, "1.36.1"), (duckdb, "1.5.6")])
def test_versions_that_may_cut_a_query_short_are_refused(module, version, monkeypatch, connection):
    table = pl.LazyFrame({"id": [1]}) if module is pl else connection.table("t")
    monkeypatch.setattr(module, "__version__", version)
    with pytest.raises(joincount.EngineError, match=f"{module.__name__} {version}, which is too old"):
        joincount.count(table, table, "t1.id = t2.id")
