"""Expressions where a drawn condition does not go: spellings, failures, CSV columns and other frames."""

from datetime import date, datetime, timedelta

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import joincount

pytestmark = pytest.mark.oldest
NUMBERS = pa.table(
    {"n": [6, 6, 6], "d": [0, 2, None], "big": pa.array([1, 2**31 - 1, 1], pa.int32()), "s": ["x", "2", "3"]}
)
ONE = pa.table({"one": [1]})


@pytest.mark.parametrize(
    ("interval", "seconds"),
    [
        ("'30 minutes'::interval", 1800),
        ("cast('1 day 2 hrs' as interval)", 93_600),
        ("interval '00:30:00'", 1800),
        ("interval '-01:00:00.5'", -3600.5),
        ("interval '1 day 12:00'", 129_600),
        ("interval '1 02:03:04' day to second", 93_784),
        ("interval -'1 12' day to hour", -129_600),
        ("interval '10:30' minute to second", 630),
        ("interval '1-1' year to month", (366 + 31) * 86_400),
        ("interval 'P1DT30M'", 88_200),
        ("interval '2h 5ms'", 7200.005),
        ("interval '3 days ago'", -259_200),
        ("2 * interval 1 hour + interval 1 minute", 7260),
        ("t2.one * interval 90 seconds", 90),
    ],
)
def test_intervals_as_each_engine_spells_them(interval, seconds):
    start = datetime(2024, 1, 1)
    table = pa.table({"ts": [start], "one": [1]})
    answer = joincount.aggregate(table, table, f"max(t2.ts + ({interval})) as later", on="true")
    assert answer["later"].to_pylist() == [start + timedelta(seconds=seconds)]


@pytest.mark.parametrize(
    "on",
    [
        "t2.ts - t1.ts between interval 0 seconds and '30 minutes'::interval",
        "extract(epoch from t2.ts - t1.ts) <= 1800",
        "abs(epoch(t2.ts - t1.ts)) / 60 < 45",
        "date_diff('hour', t1.ts, t2.ts) = 1",
        "datediff('month', t1.day, t2.day) between 0 and 1",
        "t2.day - t1.day between 1 and 30",
        "t2.day - t1.day <= t1.n and t2.day > t1.day",
        "t1.day + t2.n > date '2024-02-20'",
        "t2.n // 2 = t1.n",
        "t1.n between t2.n and nullif(t2.n + 2, 5) or (t1.n >= t2.n and nullif(t2.n + 2, 5) is null)",
        "(t1.n, nullif(t1.n, 3)) = (t2.n, nullif(t2.n, 3))",
        "(t1.n, t1.day) = (t2.n, t2.day)",
        "t1.n > t2.n + 2 * 3 and t2.day < current_date - 30",
    ],
)
def test_duckdbs_own_spellings(on):
    times = [datetime(2024, 1, 31, 23) + timedelta(minutes=15 * n * n) for n in range(40)]
    t = pa.table(
        {
            "ts": times,
            "day": [time.date() for time in times],
            "n": pa.array([n % 11 for n in range(40)], pa.int32()),
        }
    )
    assert (
        joincount.count(t, t, on)
        == duckdb.sql(f"select count(*) from t t1 join t t2 on {on}").fetchall()[0][0]
        > 0
    )


@pytest.mark.parametrize(
    ("on", "message"),
    [
        ("n / d > one", "n / d of t2 divides by zero; try_divide"),
        ("n % d = one", "divides by zero"),
        ("big * 2 > one", "big \\* 2 of t2 overflows int32 at '2147483647'; cast to bigint"),
        ("cast(s as int) > one", "cannot read 'x' as integer; try_cast"),
        ("s * 2 > one", r"is given s \(text\) and 2 \(int32\), and takes numbers"),
        ("cast(n as date) is null", "takes a type that can become date"),
        ("coalesce(n, 'none') = one", "needs 'none' as int64.*cast it to string"),
        ("abs(n - one) / (d - 2) < 5", "not a finite number above zero"),
    ],
)
def test_a_row_without_a_value_is_an_error_that_says_why(on, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(ONE, NUMBERS, on)


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("d <> 0 and n / d > one", 1),
        ("n / d > one and d <> 0", 1),
        ("(d = 0 or n / d > 2)", 2),
        ("case when d <> 0 then n / d else 9 end > one", 3),
        ("coalesce(d, n / d) >= 0", 2),
        ("try_divide(n, d) > one", 1),
        ("s <> 'x' and cast(s as int) > one", 2),
        ("try_cast(s as int) > one", 2),
        ("cast(big as bigint) * 2 > one", 3),
        ("big + 1 > one", 3),
    ],
)
def test_a_row_that_is_left_out_raises_nothing(on, expected):
    assert joincount.count(ONE, NUMBERS, on) == expected


def test_a_measures_filter_guards_its_own_expression_alone():
    guarded = "sum(n / d) filter (where d <> 0) as ratio"
    assert joincount.aggregate(ONE, NUMBERS, guarded, on="true")["ratio"].to_pylist() == [3.0]
    with pytest.raises(joincount.InputError, match="divides by zero"):
        joincount.aggregate(ONE, NUMBERS, f"{guarded}, max(n / d)", on="true")


def test_null_safe_equality_is_the_size_of_a_pandas_merge():
    left = pd.DataFrame({"k": [0.0, None, None, 2.0], "w": ["", None, "x", None]})
    right = pd.DataFrame({"k": [0.0, 0.0, None, 2.0, None], "w": ["", None, None, None, "x"]})
    assert joincount.count(left, right, "t1.k <=> t2.k and t1.w <=> t2.w") == len(left.merge(right)) == 4
    per_key = joincount.count_per_key(pa.table(left), pa.table(right), "t1.k <=> t2.k")
    assert per_key.to_pydict() == {"k": [0.0, None, 2.0], "matches": [2, 4, 1]}


@pytest.mark.parametrize("nanoseconds", [0, 7])
@pytest.mark.parametrize(
    "end",
    [
        "(t1.day < t2.closed or t2.closed is null)",
        "t1.day < coalesce(t2.closed, '9999-12-31')",
        "t1.day < coalesce(t2.closed, timestamp '9999-12-31 23:59:59')",
        "t1.day < coalesce(t2.closed, now())",
        "t1.day <= coalesce(t2.closed, t1.day)",
    ],
)
def test_open_tickets_in_pandas(end, nanoseconds):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=4, unit="ns")})
    closed = pd.to_datetime(["2024-01-02 12:00", None, None]) + pd.Timedelta(nanoseconds)
    tickets = pd.DataFrame({"opened": pd.to_datetime(["2024-01-01", "2024-01-02", None]), "closed": closed})
    assert list(joincount.count_per_row(days, tickets, f"t1.day >= t2.opened and {end}").matches) == [
        1,
        2,
        1,
        1,
    ]


def test_a_key_or_group_that_is_an_expression_is_named_and_typed():
    table = pa.table({"Mail": ["A", "a", None, "B"], "day": [date(2024, 1, n) for n in (1, 9, 9, 30)]})
    per_key = joincount.count_per_key(table, table, "lower(t1.mail) = t2.mail")
    assert per_key.to_pydict() == {"lower(mail)": ["a", "b"], "matches": [2, 0]}
    grouped = joincount.aggregate(
        table, table, "count(*)", on="true", by="trunc(day, 'week') as week, mail is null"
    )
    assert grouped.schema.types == [pa.date32(), pa.bool_(), pa.int64()]
    assert grouped.to_pylist()[1] == {"week": date(2024, 1, 8), "mail is null": False, "count": 4}


def test_a_column_that_is_named_like_an_expression_is_that_column():
    table = pa.table({"lower(a)": ["p", "q"], "a": ["P", "P"], "x-1": [5, 5], "x": [1, 2]})
    assert joincount.count(table, table, 't1."lower(a)" = lower(t2.a)') == 2
    assert joincount.aggregate(table, table, "count(*)", on="true", by="x-1")["x-1"].to_pylist() == [5]


def test_text_that_begins_inside_its_buffer():
    """Arrow's ascii_lower misreads such an array, which a cast of a slice makes."""
    table = pa.table({"s": ["skipped", "É", "Ab", "aB"]}).slice(1)
    assert joincount.count(table, table, "lower(t1.s) = lower(t2.s)") == 5


@pytest.fixture
def csv(tmp_path):
    def write(text, name="t.csv"):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("on", "expected"),
    [
        ("substring(t1.zip, 1, 2) = t2.area", 2),
        ("t1.zip like '02%' and t1.zip = t2.zip", 2),
        ("length(t1.zip) = 5 and t2.delay is null", 3),
        ("t1.delay - t2.delay > 2", 1),
        ("coalesce(t1.delay, 0) = coalesce(t2.delay, 0)", 3),
        ("t1.zip = t2.zip and try_cast(t2.code as int) is null", 1),
        ("t1.zip = t2.zip and t2.code in ('X', '7')", 2),
        ("t1.zip = t2.zip and t2.never is null", 3),
        ("t1.delay - t2.never > 0", 0),
        ("(t1.delay < t2.never or t2.never is null)", 9),
        ("t1.zip = t2.zip and t1.delay < coalesce(t2.never, 4)", 1),
        ("t1.zip = t2.zip and hour(t2.at) = 23 and cast(t2.at as date) = '2024-01-31'", 1),
        ("datediff(t2.at, t1.at) = 1", 2),
        ("(t2.at - t1.at) / interval 1 hour > 2", 1),
        ("t2.at > timestampadd(hour, 2, t1.at)", 1),
        ("coalesce(t1.zip, '') = coalesce(t2.zip, '')", 3),
        ("t1.at between t2.at and coalesce(t2.never, '9999-12-31')", 6),
    ],
)
def test_csv_columns_are_read_as_their_expressions_need(csv, on, expected):
    path = csv(
        "zip,area,delay,code,never,at\n02134,02,1,7,,2024-01-31T23:00-05:00\n"
        "02135,10,NA,X,,2024-02-01T01:00-05:00\n90210,11,5,8,,2024-02-01T02:00-05:00\n"
    )
    assert joincount.count(path, path, on) == expected


@pytest.mark.parametrize("on", ["t1.c is null", "lower(t1.c) = t2.c", "t1.c <=> t2.d", "t1.c not in ('fr')"])
def test_na_in_csv_text_has_to_be_settled_for_an_expression(csv, on):
    path = csv("c,d\nfr,fr\nNA,de\n")
    with pytest.raises(joincount.InputError, match="null='NA'"):
        joincount.count(path, path, on)
    assert joincount.count(path, path, "t1.c in ('fr', 'de')") == 2


@pytest.mark.parametrize("rest", ["t1.zip >= t2.zip", "t1.zip < '50000'", "t1.zip + 1 = t2.zip"])
def test_a_code_that_is_also_needed_as_a_number_never_loses_its_zeros(csv, rest):
    path = csv("zip\n00501\n02134\n10001\n")
    with pytest.raises(joincount.InputError, match=r"both as text and as integer.*zip=text"):
        joincount.count(path, path, f"t1.zip like '0%' and {rest}")
    assert joincount.count(path, path, "t1.zip like '0%' and t1.zip >= t2.zip", type={"zip": "text"}) == 3


def test_nothing_has_closed_yet_in_a_pandas_column_of_nan():
    table = pd.DataFrame({"day": pd.to_datetime(["2024-01-01"] * 2), "closed": float("nan")})
    assert joincount.count(table, table, "t1.day < t2.closed or t2.closed is null") == 4


def test_times_with_several_offsets_have_no_calendar(csv):
    path = csv("at\n2024-01-31T23:00-05:00\n2024-07-31T23:00-04:00\n")
    assert joincount.count(path, path, "t2.at - t1.at > interval 100 days") == 1
    with pytest.raises(joincount.InputError, match="several zones or offsets"):
        joincount.count(path, path, "hour(t1.at) = hour(t2.at)")


def test_an_overflow_in_a_guessed_type_is_no_error(csv):
    """The sample sees only integers, whose product overflows; the last row makes them doubles."""
    path = csv("x\n" + "4000000000\n" * 50_000 + "0.5\n")
    assert joincount.count(path, csv("y\n1\n", "u.csv"), "x * x > y") == 50_000


def test_long_lists_and_deep_nests_take_no_time_to_speak_of():
    table = pa.table({"x": range(2000)})
    assert joincount.count(table, ONE, f"x in ({','.join(map(str, range(0, 3000, 2)))})") == 1000
    assert joincount.count(table, ONE, " or ".join(f"x={n}" for n in range(700))) == 700
    assert joincount.count(table, ONE, "least(" * 19 + "x" + ", 5, x)" * 19 + " > one") == 1998
    with pytest.raises(joincount.InputError, match="nested more than"):
        joincount.count(table, ONE, "x" + "+x" * 300 + " > one")
