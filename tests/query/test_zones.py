"""Times without a zone, and calendar offsets, follow the zone of the column that they meet."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import MANY

import joincount

pytestmark = pytest.mark.oldest
NEW_YORK, TOKYO = "America/New_York", "Asia/Tokyo"
# Round the changes of New York's clocks and the ends of months, but never in a repeated or skipped hour.
DAYS = [
    date(2024, month, day) + timedelta(n)
    for month, day in ((2, 29), (3, 9), (3, 30), (11, 2))
    for n in range(3)
]
LOCAL = [datetime(day.year, day.month, day.day, hour) for day in DAYS for hour in (0, 4, 5, 22, 23)]


def zoned(zone, times=LOCAL):
    return pa.array(
        [time.replace(tzinfo=ZoneInfo(zone)).astimezone(UTC) for time in times], pa.timestamp("us", zone)
    )


def csv_of(folder, *cells):
    (folder / "t.csv").write_text("\n".join(["b", *cells]))
    return folder / "t.csv"


@pytest.mark.parametrize(
    "on",
    [
        "t1.zoned < '2024-03-10'",
        "t1.zoned >= date '2024-11-03'",
        "t1.zoned = timestamp '2024-03-31 22:00:00'",
        "t1.zoned = '2024-03-31 09:00:00+00:00'",
        "t1.zoned + interval 1 month < '2024-04-01'",
        "t1.zoned = t2.local",
        "t1.day = t2.zoned",
        "t1.zoned > t2.local + interval 1 day",
        "t1.zoned >= t2.zoned + interval 1 day",
        "t1.zoned >= t2.zoned + interval 24 hours",
        "t1.zoned >= t2.zoned + interval 1 month",
        "t2.zoned between t1.zoned - interval 3 weeks and t1.local",
    ],
)
def test_one_zone_agrees_with_duckdb_set_to_it(on):
    table = pa.table({"zoned": zoned(NEW_YORK), "local": LOCAL, "day": [time.date() for time in LOCAL]})
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"set timezone = '{NEW_YORK}'")
        database.register("source", table)
        database.execute("create table t as from source")
        (expected,) = database.execute(f"select count(*) from t t1 join t t2 on {on}").fetchone()
    assert joincount.count(table, table, on) == expected


def test_each_of_two_zones_keeps_its_own_calendar():
    t1 = pa.table({"b": zoned(NEW_YORK, [datetime(2024, 3, 9, 12)])})
    t2 = pa.table({"b": zoned(TOKYO, [datetime(2024, 3, 11, 1, 30)])})  # 23 and a half hours later
    assert joincount.count(t1, t2, "t1.b + interval 1 day < t2.b") == 1
    assert joincount.count(t1, t2, "t1.b < t2.b - interval 1 day") == 0


def test_a_local_time_between_two_zones_is_refused():
    table = pa.table({"local": LOCAL, "since": zoned(NEW_YORK), "until": zoned(TOKYO)})
    with pytest.raises(joincount.InputError, match=f"{NEW_YORK}.*{TOKYO}"):
        joincount.count(table, table, "t1.local between t2.since and t2.until")


def test_files_in_two_zones_are_refused_only_where_the_zone_matters(tmp_path):
    for number, zone in enumerate((NEW_YORK, TOKYO)):
        pq.write_table(pa.table({"b": zoned(zone, LOCAL[:1])}), tmp_path / f"{number}.parquet")
    assert joincount.count(tmp_path, tmp_path, "t1.b > t2.b") == 1
    with pytest.raises(joincount.InputError, match=f"{NEW_YORK}.*{TOKYO}"):
        joincount.count(tmp_path, tmp_path, "t1.b > '2024-01-01'")


@pytest.mark.parametrize("ending", ["-05:00", "-0500", "-05", " -05:00", "Z", "+09:00"])
def test_the_one_offset_of_a_csv_column_is_its_zone(ending, tmp_path):
    path = csv_of(tmp_path, f"2013-12-30 22:00:00{ending}", "NA", f"2013-12-31 01:00:00{ending}")
    assert joincount.count(path, pa.table({"b": [date(2013, 12, 31)]}), "t1.b < t2.b") == 1
    assert joincount.count(path, pa.table({"b": [1]}), "t1.b < '2013-12-31'") == 1


def test_several_offsets_name_no_zone(tmp_path):
    path = csv_of(tmp_path, *["2013-12-30 22:00:00-05:00"] * MANY, "2014-06-30 22:00:00-04:00")
    one = pa.table({"b": [1]})
    with pytest.raises(joincount.InputError, match=r"-04:00.*-05:00.*write its offset"):
        joincount.count(path, one, "t1.b < '2013-12-31'")
    with pytest.raises(joincount.InputError, match="calendar"):
        joincount.count(path, path, "t1.b > t2.b + interval 1 month")
    assert joincount.count(path, one, "t1.b < '2013-12-31 00:00-05:00'") == MANY
    assert joincount.count(path, path, "t1.b > t2.b + interval 7 days") == MANY


def test_an_unknown_zone_is_refused():
    table = pa.table({"b": pa.array([0], pa.timestamp("s", "Mars/Olympus"))})
    with pytest.raises(joincount.InputError, match="Mars/Olympus"):
        joincount.count(table, table, "t1.b < '2024-01-01'")
