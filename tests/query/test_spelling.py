"""Names, constants and options as people type them, and the advice that a refusal gives."""

import re
from datetime import date, timedelta
from decimal import Decimal

import duckdb
import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest
DAYS = pa.table({"day": [date(2024, 1, 1), date(2024, 2, 1)]})
PATHS = pa.table({"s": ["C:\\new", "C:\\\\new", "a_b", "axb", "it's"]})


def kept(table, test):
    return joincount.count(table, pa.table({"one": [1]}), test)


@pytest.mark.parametrize(
    "test",
    [
        "day >= '2024-02-01 10:00:00'",
        "day = '2024-02-01T10:00:00'",
        "day < '2024-02-01 00:00:01'",
        "day in ('2024-01-01 09:00:00', '2024-02-01')",
        "day between '2024-01-01 09:00:00' and '2024-03-01'",
        "day + 1 >= '2024-02-02 10:00:00'",
        "day >= timestamp '2024-02-01 10:00:00'",
        "day + interval 9 hours >= '2024-02-01 10:00:00'",
        "cast(3000000000 as int8) > year(day)",
    ],
)
def test_constants_take_the_types_that_duckdb_gives_them(test):
    assert kept(DAYS, test) == duckdb.sql(f"select count(*) from DAYS where {test}").fetchall()[0][0]


@pytest.mark.parametrize(
    ("test", "expected"),
    [
        (r"s = r'C:\new'", 1),
        (r"s like 'a\_b'", 1),
        (r"s like 'a\_b' escape '\'", 1),
        (r"s = 'it\'s'", 1),
        ("`s` = 'it''s' -- it's `here` \\n", 1),
    ],
)
def test_a_backslash_that_reads_one_way_is_taken(test, expected):
    assert kept(PATHS, test) == expected


@pytest.mark.parametrize("test", [r"s = 'C:\new'", r"s = 'C:\\new'", r"s like 'a\\_b'"])
def test_a_backslash_that_reads_two_ways_is_refused(test):
    with pytest.raises(joincount.InputError, match=r"has a backslash.*put r before"):
        kept(PATHS, test)


def test_a_comparison_straight_after_is_distinct_from_is_refused():
    with pytest.raises(joincount.InputError, match="put one of the two in brackets"):
        kept(PATHS, "true is distinct from s = 'a'")


@pytest.mark.parametrize(
    "query",
    [
        'select count(*) n, lower(x.s) p, x."lower(s)" q from t x, t y group by 2, 3 order by 3',
        'select x."a + 1" p, x.a + 1 q, count(*) n from t x join t y using (a) group by all order by p desc',
        'select lower(x.s) p, x."lower(s)" q, count(*) n from t x join t y '
        'on x."lower(s)" = y."lower(s)" and lower(x.s) = lower(y.s) group by 1, 2 order by 2',
        "select x.s, x.a, count(*) n from t x join t y on x.a = y.a and x.s = y.s group by 1, 2 order by 1",
    ],
)
def test_a_column_may_be_named_like_an_expression(query):
    t = pa.table({"a": [1, 1], "s": ["A", "a"], "lower(s)": ["x", "y"], "a + 1": [7, 8]})
    assert joincount.sql(query, {"t": t}).to_pylist() == duckdb.sql(query).to_arrow_table().to_pylist()


def test_each_item_of_a_list_is_one_name(tmp_path):
    table = pa.table({"a": [1, 1], "b": [1, 1], "a,b": [1, 2], "t": [1, 1]})
    for by, expected in ((["a,b"], [1, 1]), ('"a,b"', [1, 1]), ("a,b", [2, 2]), (["a", "b"], [2, 2])):
        assert joincount.rolling(table, by=by, time="t", windows=5)["n_5"].to_pylist() == expected
    (path := tmp_path / "t.csv").write_text("1,7\n2,7\n")
    assert joincount.count(path, path, 't1."x,y" = t2."x,y"', columns=["x,y", "z"]) == 2


@pytest.mark.parametrize("window", [0.00005, Decimal("5E-5"), "5e-5", ".00005"])
def test_a_small_window_may_be_any_number(window):
    table = pa.table({"t": [0.0, 0.00004, 0.001]})
    assert joincount.rolling(table, time="t", windows={"w": window})["n_w"].to_pylist() == [1, 2, 1]


def test_a_plain_number_is_no_window_on_dates():
    with pytest.raises(joincount.InputError, match="could be days or rows; write 6d"):
        joincount.rolling(DAYS, time="day", windows=["40d", 6])
    assert joincount.rolling(DAYS, time="day", windows=timedelta(40))["n_40d"].to_pylist() == [1, 2]


def test_the_cast_that_a_time_in_text_is_told_to_take_is_taken():
    table = pa.table({"ts": ["2024-01-01 10:00:00", "2024-01-01 10:30:00"]})
    with pytest.raises(joincount.InputError, match=re.escape("cast(... as timestamp)")):
        joincount.rolling(table, time="ts", windows="1h")
    assert joincount.rolling(table, time="cast(ts as timestamp)", windows="1h")["n_1h"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("select", "rest", "helps"),
    [
        ("sum(c.cost)", "", True),
        ("o.shop, sum(c.cost)", "group by 1", True),
        ("o.shop, count(*)", "group by 1", True),
        ("c.ad, sum(c.cost)", "group by 1", False),
        ("sum(c.cost), sum(o.amount)", "", False),
        ("c.ad, o.shop, count(*)", "group by 1, 2", False),
    ],
)
def test_swapping_the_tables_is_advised_only_where_it_helps(select, rest, helps):
    tables = {
        "c": pa.table({"k": [1], "ad": [1], "cost": [1]}),
        "o": pa.table({"k": [1], "shop": [1], "amount": [1]}),
    }

    def refusal(join):
        try:
            joincount.sql(f"select {select} from {join} on c.k = o.k {rest}", tables)
        except joincount.InputError as error:
            return str(error)

    assert ("swap" in refusal("c join o")) == helps == (refusal("o join c") is None)
    assert "swap" not in (refusal("o join c") or "")


@pytest.mark.parametrize(
    ("keyword", "hint"),
    [
        ("center", "ends at its row"),
        ("min_periods", r"count\(\*\)"),
        ("window", "windows"),
        ("cone", "'cone'$"),
    ],
)
def test_an_unknown_keyword_gets_a_hint_that_helps_or_none(keyword, hint):
    with pytest.raises(joincount.InputError, match=hint):
        joincount.rolling(DAYS, time="day", windows="1d", **{keyword: True})


def test_planning_grows_with_the_measures_and_not_with_their_square():
    """Counted in comparisons of the plan's parts, since a test may not measure time."""
    from joincount_udfs.model.plan import Fold

    def comparisons(measures):
        made = []
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(Fold, "__eq__", lambda *pair: made.append(None) or tuple.__eq__(*pair))
            select = [f"sum(a * {n}) as m{n}" for n in range(measures)]
            joincount.rolling(pa.table({"a": [1]}), time="a", windows=list(range(1, 9)), select=select)
        return len(made)

    assert 0 < comparisons(50) < 15 * comparisons(5)
