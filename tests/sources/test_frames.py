"""Tables that bring their own types: pandas, Polars, Arrow and Parquet."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import joincount

pytestmark = pytest.mark.oldest
DATA = {"a": ["x", "x", "y", None], "b": [1, 2, 3, 4]}
KINDS = [pd.DataFrame, pl.DataFrame, pa.table]


@pytest.mark.parametrize("first", KINDS)
@pytest.mark.parametrize("second", [*KINDS, pl.LazyFrame])
def test_kinds_mix_and_the_answer_is_of_t1s_kind(first, second):
    t1, t2 = first(DATA), second(DATA)
    assert joincount.count(t1, t2) == 1
    assert joincount.count_per_row(t1, t2).equals(first(DATA | {"matches": [0, 1, 0, 0]}))
    assert joincount.count_per_key(t1, t2).equals(first({"a": ["x", "y"], "matches": [1, 0]}))
    assert t1.equals(first(DATA))


def test_nan_is_missing_in_pandas_alone():
    data = {"a": [1, 1], "b": [1.0, float("nan")]}
    assert [joincount.count(kind(data), kind(data)) for kind in KINDS] == [0, 1, 1]


@pytest.mark.parametrize(
    "values", [[1, "a"], [Decimal(1), Decimal("inf")], [date(2020, 1, 1), datetime(2020, 1, 1, 5)]]
)
def test_a_pandas_column_without_one_type_is_refused(values):
    frame = pd.DataFrame({"a": values, "b": [1, 2]})
    with pytest.raises(joincount.InputError, match="'a' does not have one type"):
        joincount.count(frame, frame)


@pytest.mark.parametrize("value", [pd.DataFrame(DATA).groupby("a"), pl.col("a"), pd.Series([1]), 5])
def test_what_is_not_a_table_is_refused(value):
    with pytest.raises(joincount.InputError, match="t1 must be"):
        joincount.count(value, pa.table(DATA))


def test_run_end_encoded_keys():
    table = pa.table({"a": pc.run_end_encode(pa.array([1, 1, 2])), "b": [1, 2, 3]})
    assert joincount.count_per_key(table, table).to_pydict() == {"a": [1, 2], "matches": [1, 0]}


def test_hive_folders_whose_types_drift(tmp_path):
    for key, values in ((1, pa.array([1, 2], pa.int32())), (2, pa.array([2**40, 5]))):
        (tmp_path / f"a={key}").mkdir()
        pq.write_table(pa.table({"b": values}), tmp_path / f"a={key}" / "part.parquet")
    expected = {"a": [1, 1, 2, 2], "b": [1, 2, 2**40, 5], "matches": [0, 1, 1, 0]}
    assert joincount.count_per_row(tmp_path, tmp_path).to_pydict() == expected


@pytest.mark.parametrize(
    ("form", "mark"),
    [("Delta", "_delta_log/0.json"), ("Hudi", ".hoodie/x"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_versioned_tables_are_refused(form, mark, tmp_path):
    pq.write_table(pa.table(DATA), tmp_path / "part.parquet")
    (tmp_path / mark).parent.mkdir()
    (tmp_path / mark).touch()
    without_spark = "" if form == "Hudi" else rf".*polars\.scan_{form.lower()}"
    with pytest.raises(joincount.InputError, match=rf"{form}.*spark\.read\.table{without_spark}"):
        joincount.count(tmp_path, tmp_path)
