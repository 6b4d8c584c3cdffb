"""Paths that only Spark can open, and paths that its executors cannot."""

import bz2
import gzip

import pyarrow as pa
import pyarrow.parquet
import pytest
from listing_cases import LISTINGS, PARQUET_ROW, Listing, check_listing, write_files
from spark_sql import jobs_of, settings

import joincount
from joincount.engines.spark import SparkEngine, carried

ROWS = 3000


@pytest.fixture
def t2(tmp_path):
    (tmp_path / "t2.csv").write_text("a,b\n1,1\n1,5\n2,3\n")
    return tmp_path / "t2.csv"


@pytest.fixture(params=["whole", "lines"])
def count(request, spark, far, tmp_path, t2, monkeypatch):
    """Writes files and counts them as t1, carried whole, or as lines in many splits."""

    def write_and_count(files, function=joincount.count, **options):
        for name, content in files.items():
            path = tmp_path / "t1" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return function(far(tmp_path / "t1"), t2, engine=spark, **options)

    if request.param == "lines":
        monkeypatch.setattr(carried, "WHOLE_BYTES", 0)
    with settings(spark, {"spark.sql.files.maxPartitionBytes": "9001"}):
        yield write_and_count


def test_shards_of_every_kind(count):
    files = {
        "0.csv": "\ufeffa,b\r\n" + "1,6\r\n" * ROWS + "2,4",
        "odd [1] {x} 50% +#.csv": "b;a\n2;1\n",
        "deep/1.csv.gz": gzip.compress(b"a,b\n" + b"2,4\n" * ROWS),
        "empty.csv": "",
        "_SUCCESS": "",
        "_temporary/0.csv": "a,b\n1,6\n",
    }
    assert count(files) == 3 * ROWS + 2


def test_quoted_line_breaks_across_splits(count):
    assert count({"x.csv": "a,note,b\n" + '1,"x\n1,y,9\n",2\n' * ROWS}) == ROWS


def test_a_fault_has_its_true_line(count):
    with pytest.raises(joincount.InputError, match=rf"x\.csv, line {2 * ROWS + 3}: .*about 7"):
        count({"x.csv": "a,b\n" + "1,6\n" * 2 * ROWS + "\n1,about 7\n"})


def test_a_truncated_gzip_is_refused(spark, count):
    with (
        settings(spark, {"spark.sql.files.ignoreCorruptFiles": "true"}),
        pytest.raises(joincount.InputError, match=r"x\.csv\.gz.* truncated"),
    ):
        count({"x.csv.gz": gzip.compress(b"a,b\n" + b"1,6\n" * ROWS)[:-12]})


def test_a_truncated_bz2_is_refused(count):
    with pytest.raises(joincount.InputError, match=r"x\.csv\.bz2.* truncated"):
        count({"x.csv.bz2": bz2.compress(b"a,b\n" + b"1,6\n" * ROWS)[:-12]})


def test_per_row_with_partition_folders_and_an_encoding(count):
    files = {"a=1/x.csv": "b,note\n6,é\n".encode("cp1252"), "a=2/x.csv": "b,note\n1,x\n"}
    found = count(files, joincount.count_per_row, encoding="cp1252")
    assert sorted(map(tuple, found.collect())) == [(1, "x", 2, 0), (6, "é", 1, 2)]


@pytest.mark.oldest
def test_csv_and_parquet_on_either_session(any_spark, far, tmp_path, t2):
    for key in (1, 2):
        (folder := tmp_path / "t1" / f"a={key}").mkdir(parents=True)
        pa.parquet.write_table(pa.table({"b": [4, 6, None]}), folder / "x.parquet")
    assert joincount.count(far(tmp_path / "t1"), far(t2), engine=any_spark, strategy="rank") == 5


def test_a_path_on_the_far_side_of_connect(connect_spark, tmp_path_factory, t2):
    (server_folder,) = tmp_path_factory.getbasetemp().glob("connect0")
    (server_folder / "only-there.csv").write_text("a,b\n1,6\n")
    assert joincount.count("only-there.csv", t2, engine=connect_spark) == 2
    write_files({"far/a=1/0.csv": "b\n6\n", "far/_tmp/0.csv": "a,b\n1,6\n"}, server_folder)
    for path in ("far", "./far/", "far/*"):
        assert joincount.count(path, t2, engine=connect_spark) == 2


@pytest.mark.parametrize(
    ("log", "form"),
    [("_delta_log/0.json", "Delta"), (".hoodie/x", "Hudi"), ("metadata/v1.metadata.json", "Iceberg")],
)
def test_a_versioned_table_is_refused(spark, far, tmp_path, t2, log, form):
    (path := tmp_path / "t1" / log).parent.mkdir(parents=True)
    path.write_text("{}")
    pa.parquet.write_table(pa.table({"a": [1], "b": [9]}), tmp_path / "t1" / "x.parquet")
    with pytest.raises(joincount.InputError, match=rf"{form}.*spark\.read\.table"):
        joincount.count(far(tmp_path / "t1"), t2, engine=spark)


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("viewfs:/far/nothing.csv", "does not exist"),
        ("viewfs:/far/*.no", "matches no"),
        ("odd:/x.csv", "odd"),
    ],
)
def test_a_path_that_spark_cannot_find(any_spark, t2, path, message):
    with pytest.raises(joincount.InputError, match=message):
        joincount.count(path, t2, engine=any_spark)


@pytest.mark.parametrize("strategy", ["rank", "broadcast"])
def test_a_path_that_executors_cannot_see(spark, t2, monkeypatch, strategy):
    def choose_and_hide(*arguments, choose=SparkEngine.choose):
        chosen = choose(*arguments)
        t2.unlink()
        return chosen

    monkeypatch.setattr(SparkEngine, "choose", choose_and_hide)
    with pytest.raises(joincount.InputError, match=r"t2\.csv: a worker cannot see this file"):
        joincount.count(t2, t2, engine=spark, strategy=strategy)


@pytest.mark.parametrize("strategy", ["rank", "shuffle-hash", "grouped"])
def test_a_workers_fault_reads_as_on_the_local_engine(any_spark, tmp_path, t2, strategy):
    (t1 := tmp_path / "t1.csv").write_text("a,b\n" + "1,6\n" * 100_000 + "1,2,3\n")
    with pytest.raises(joincount.InputError) as locally:
        joincount.count(t1, t2)
    with pytest.raises(joincount.InputError) as on_spark:
        joincount.count(t1, t2, engine=any_spark, strategy=strategy)
    assert str(on_spark.value) == str(locally.value)


@pytest.mark.parametrize("name", LISTINGS)
def test_hadoop_is_listed_as_a_disk_is(spark, far, tmp_path, name):
    write_files(LISTINGS[name].files, tmp_path / "t1")
    check_listing(LISTINGS[name], far(tmp_path / "t1"), tmp_path, engine=spark)


@pytest.mark.parametrize("name", ["rows under a hidden name", "Delta by a glob", "a sink by a glob"])
def test_connect_lists_alike(connect_spark, far, tmp_path, name):
    write_files(LISTINGS[name].files, tmp_path / "t1")
    check_listing(LISTINGS[name], far(tmp_path / "t1"), tmp_path, engine=connect_spark)


def test_parquet_inside_and_outside_partition_folders(spark, far, tmp_path):
    names = ["0.parquet", "k=1/0.parquet", "k=1/late/0.parquet", "old, {2}/k=2/0.parquet"]
    write_files(dict.fromkeys(names, PARQUET_ROW), tmp_path / "t1")
    check_listing(Listing({}, "", 4), far(tmp_path / "t1"), tmp_path, engine=spark)


def test_a_real_sink_with_a_stray_file(spark, far, tmp_path):
    write_files({"source/0.parquet": PARQUET_ROW}, tmp_path)
    rows = spark.readStream.schema("a long, b long").parquet(str(tmp_path / "source"))
    writer = rows.writeStream.option("checkpointLocation", str(tmp_path / "state")).trigger(availableNow=True)
    writer.start(str(tmp_path / "sink")).awaitTermination()
    write_files({"sink/part-stray.parquet": PARQUET_ROW}, tmp_path)
    check_listing(Listing({}, "sink", 1), tmp_path, tmp_path)
    check_listing(Listing({}, "sink/*.parquet", 1), far(tmp_path), tmp_path, engine=spark)


def test_int96_is_an_instant_in_any_zone(spark, tmp_path):
    with settings(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        frame = spark.sql("select timestamp'2024-01-01 12:00:00' as a")
        frame.write.parquet(path := str(tmp_path / "t"))
        assert joincount.count(path, frame, "t1.a = t2.a") == 1


def legacy(zone, form):
    modes = {f"spark.sql.parquet.{kind}RebaseModeInWrite": "LEGACY" for kind in ("datetime", "int96")}
    return modes | {"spark.sql.session.timeZone": zone, "spark.sql.parquet.outputTimestampType": form}


@pytest.mark.parametrize("form", ["INT96", "TIMESTAMP_MICROS", "TIMESTAMP_MILLIS"])
def test_the_legacy_calendar_is_read_as_spark_reads_it(spark, tmp_path, form):
    day = "date_add(date'0001-01-01', int(nullif(id, 7) * 3))"
    with settings(spark, legacy("UTC", form)):
        frame = spark.range(240_000).selectExpr(f"{day} as a", f"{day} + interval 5 hours as b")
        frame.selectExpr("*", "timestamp_ntz'0001-01-01' as c").write.parquet(path := str(tmp_path / "t"))
        expected = spark.read.parquet(path).toArrow().sort_by("a")
    found = joincount.count_per_row(path, expected, "t1.a = t2.a").sort_by("a")
    assert found.drop_columns("matches").cast(expected.schema).equals(expected)


def test_legacy_times_are_refused_only_where_the_zone_matters(spark, tmp_path):
    with settings(spark, legacy("America/New_York", "INT96")):
        frame = spark.sql("select timestamp'1800-01-01' as old, timestamp'2000-01-01' as new")
        frame.write.parquet(path := str(tmp_path / "t"))
    assert joincount.count(path, path, "t1.new = t2.new") == 1
    with pytest.raises(joincount.InputError, match=r"'old' has times before 1900.*spark\.read\.parquet"):
        joincount.count(path, path, "t1.old = t2.old")


def _parquet(**columns):
    sink = pa.BufferOutputStream()
    pa.parquet.write_table(pa.table(columns), sink)
    return sink.getvalue().to_pybytes()


_NANOSECONDS = pa.array([1, 2], pa.timestamp("ns"))
_NARROW, _NULL = pa.array([1], pa.int32()), pa.nulls(1, pa.int64())
_ODD_TABLES = {
    "escaped CSV folder": ({"h=to%3Ado/x y+.csv": "a,b\n1,1\n1,2\n"}, "t1.h = 'to:do'"),
    "escaped Parquet folder": ({"h=to%3Ado/x.parquet": _parquet(a=[1, 1], b=[1, 2])}, "t1.h = 'to:do'"),
    "two widths": ({"0.parquet": _parquet(a=[1], b=_NARROW), "1.parquet": _parquet(a=[1], b=[2])}, "true"),
    "nanoseconds": ({"0.parquet": _parquet(a=[1, 1], b=_NANOSECONDS)}, "true"),
    "no suffix": ({"000000_0": _parquet(a=[1], b=[1]), "000001_0": _parquet(a=[1], b=[2])}, "true"),
    "all null": ({"0.parquet": _parquet(a=[1, 1], b=[1, 2]), "1.parquet": _parquet(a=[1], b=_NULL)}, "true"),
}


@pytest.mark.oldest
@pytest.mark.parametrize("name", _ODD_TABLES)
def test_what_spark_carries_is_read_as_on_a_disk(spark, far, tmp_path, name):
    files, restriction = _ODD_TABLES[name]
    write_files(files, tmp_path / "t%41")
    path, on = tmp_path / "t%41", f"t1.a = t2.a and t1.b > t2.b and {restriction}"
    assert joincount.count(far(path), far(path), on, engine=spark) == joincount.count(path, path, on) == 1


def test_a_parquet_file_that_lacks_a_column_is_named(spark, far, tmp_path):
    write_files({"0.parquet": _parquet(a=[1], b=[1]), "1.parquet": _parquet(a=[1])}, tmp_path)
    for path, engine in ((tmp_path, "local"), (far(tmp_path), spark)):
        with pytest.raises(joincount.InputError, match=r"1\.parquet: t1 has no column 'b'"):
            joincount.count(path, path, engine=engine)


def test_a_file_that_lacks_a_column_is_found_behind_many_that_have_only_nulls(spark, far, tmp_path):
    only_nulls = _parquet(a=[1], b=pa.array([None], pa.int64()))
    write_files({f"{n}.parquet": only_nulls for n in range(101)} | {"z.parquet": _parquet(a=[1])}, tmp_path)
    with pytest.raises(joincount.InputError, match=r"z\.parquet: t1 has no column 'b'"):
        joincount.count(far(tmp_path), far(tmp_path), engine=spark)


def test_the_tops_of_many_large_files_take_one_job(spark, far, tmp_path, t2, monkeypatch):
    monkeypatch.setattr(carried, "WHOLE_BYTES", 0)
    write_files({f"{number}.csv": "b,a\n6,1\n" for number in range(12)}, tmp_path / "t1")
    with jobs_of(spark) as started:
        assert joincount.count(far(tmp_path / "t1"), t2, engine=spark) == 24
        assert len(started()) < 8
