"""Parquet files whose footer or notes change what their values mean."""

from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from input_files import parquet

import joincount

pytestmark = pytest.mark.oldest
ON = "t1.a = t2.a"


@pytest.mark.parametrize("total", [b"\x00", b"\x04", b"\x7e"], ids=["none", "too few", "too many"])
def test_a_footer_with_the_wrong_total(total, tmp_path):
    whole = parquet(a=[1, 1, 2, 3, 4])
    assert b"\x16\x0a\x19\x1c" in whole
    (path := tmp_path / "t.parquet").write_bytes(
        whole.replace(b"\x16\x0a\x19\x1c", b"\x16" + total + b"\x19\x1c")
    )
    assert joincount.count(path, path, ON) == 7


def test_a_file_with_no_rows(tmp_path):
    pq.write_table(pa.table({"a": pa.array([], pa.int64())}), path := tmp_path / "t.parquet")
    assert joincount.count(path, path, ON) == 0


def test_int96_keeps_the_types_that_arrow_noted(tmp_path):
    table = pa.table(
        {
            "a": pa.array([1, 2, None], pa.timestamp("ns")),
            "far": pa.array([datetime(9999, 1, 1)] * 3, pa.timestamp("us")),
            "zoned": pa.array([datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))] * 3),
        }
    )
    pq.write_table(table, path := tmp_path / "t.parquet", 2, use_deprecated_int96_timestamps=True)
    assert joincount.count_per_row(path, table, ON).equals(table.append_column("matches", [[1, 1, 0]]))


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_int96_keeps_the_types_that_pandas_noted(zone, tmp_path):
    table = pa.Table.from_pandas(pa.table({"a": pa.array([1, 2], pa.timestamp("ns", zone))}).to_pandas())
    path = tmp_path / "t.parquet"
    with pq.ParquetWriter(
        path, table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as out:
        out.write(table)
        out.add_key_value_metadata(table.schema.metadata)
    assert joincount.count_per_row(path, table, ON).equals(table.append_column("matches", [[1, 1]]))


def test_int96_with_no_notes_is_an_instant(tmp_path):
    table = pa.table({"a": [datetime(2024, 1, 1, tzinfo=UTC)]})
    path = tmp_path / "t.parquet"
    pq.write_table(table, path, use_deprecated_int96_timestamps=True, store_schema=False)
    assert joincount.count_per_row(path, table, ON).equals(table.append_column("matches", [[1]]))


@pytest.mark.parametrize(("version", "day"), [("2.4.8", date(1582, 10, 4)), ("3.5.0", date(1582, 10, 14))])
def test_dates_of_an_old_spark_are_julian(version, day, tmp_path):
    table = pa.table({"a": [date(1582, 10, 14)]}, metadata={"org.apache.spark.version": version})
    pq.write_table(table, path := tmp_path / "t.parquet")
    assert joincount.count(path, pa.table({"a": [day]}), ON) == 1


def test_sparks_intervals_are_durations(tmp_path):
    noted = '{"type":"struct","fields":[{"name":"a","type":"interval day"}]}'
    table = pa.table({"a": [86_400 * 10**6]}, metadata={"org.apache.spark.sql.parquet.row.metadata": noted})
    pq.write_table(table, tmp_path / "t.parquet")
    assert joincount.count(tmp_path / "t.parquet", pa.table({"a": [timedelta(1)]}), "t1.a = t2.a") == 1


@pytest.mark.parametrize("value", ["%20p", "%5CN"])
def test_a_folders_value_that_would_be_tidied_is_refused(value, tmp_path):
    (tmp_path / f"a={value}").mkdir()
    pq.write_table(pa.table({"b": [1]}), tmp_path / f"a={value}" / "0.parquet")
    with pytest.raises(joincount.InputError, match="would not be read exactly"):
        joincount.count(tmp_path, tmp_path, "t1.a = t2.a")


def test_an_encrypted_column_is_refused_and_the_others_are_read(tmp_path):
    from pyarrow.parquet import encryption

    class Keys(encryption.KmsClient):
        def wrap_key(self, key, name):
            return key.hex()

    properties = encryption.CryptoFactory(lambda _: Keys()).file_encryption_properties(
        encryption.KmsConnectionConfig(),
        encryption.EncryptionConfiguration(
            footer_key="f", column_keys={"k": ["secret"]}, plaintext_footer=True
        ),
    )
    path = tmp_path / "t.parquet"
    pq.write_table(pa.table({"secret": ["x", "y"], "a": [1, 1]}), path, encryption_properties=properties)
    assert joincount.count(path, path, "t1.a = t2.a") == 4
    for call, on in ((joincount.count, "t1.secret = t2.secret"), (joincount.count_per_row, "t1.a = t2.a")):
        with pytest.raises(joincount.InputError, match="the column 'secret' is encrypted"):
            call(path, path, on)
