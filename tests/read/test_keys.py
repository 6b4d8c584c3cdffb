"""Keys that could be read in two ways: leading zeros, null words, untidy text and UUIDs."""

import uuid

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from input_cases import COUNTRIES, ID, IDS
from input_files import write_table

import joincount

pytestmark = pytest.mark.oldest
ROWS = 30_000  # far more than are sampled
LAYOUTS = {
    "plain": ("a,b\n", "{},10\n"),
    "last column": ("b,a\n", "10,{}\n"),
    "no header": ("", "{}\t10\n"),
    "CRLF": ("a,b\r\n", "{},10\r\n"),
    "CR": ("a,b\r", "{},10\r"),
    "quoted": ("b,a\n", '"10","{}"\n'),
    "padded": ("b,a\n", "10,  {}\n"),
    "spaces": ("b a\n", "  10  {}\n"),
    "beside times": ("at,a,b\n", "2024-01-05 09:30:00,{},0.5\n"),
    "beside other zeros": ("zip,a,b\n", "02134,{},\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("plain", "padded"), [("7", "07"), ("0", "00"), ("-7", "-07"), ("7.0", "07.0")])
@pytest.mark.parametrize("place", [0, ROWS // 3, ROWS])
def test_one_leading_zero_is_found_anywhere(layout, plain, padded, place, tmp_path):
    header, row = LAYOUTS[layout]
    text = header + row.format(plain) * place + row.format(padded) + row.format(plain) * (ROWS - place)
    t1, t2 = write_table(text.rstrip(), tmp_path / "t1"), write_table(f"a\n{plain}\n", tmp_path / "t2")
    with pytest.raises(joincount.InputError, match="leading zeros"):
        joincount.count(t1, t2, "t1.a = t2.a and t1.b > 0")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_plain_numbers_are_not_taken_for_padded_ones(layout, tmp_path):
    header, row = LAYOUTS[layout]
    path = write_table(header + "".join(map(row.format, [0, 7, 10, 100, -7, 1007, 0])), tmp_path)
    assert joincount.count(path, path, "t1.a = t2.a") == 9


def test_a_null_word_cannot_be_a_key_of_the_answer_unless_it_is_stated_to_be_text(tmp_path):
    t1, t2 = write_table(COUNTRIES, tmp_path), pa.table({"a": ["ZA"]})
    with pytest.raises(joincount.InputError, match="null='NA'"):
        joincount.count_per_key(t1, t2, "t1.a = t2.a")
    as_text = joincount.count_per_key(t1, t2, "t1.a = t2.a", type={"a": "text"})
    assert as_text.to_pydict() == {"a": ["NA", "ZA"], "matches": [0, 1]}
    assert joincount.count_per_row(t1, t2, "t1.a = t2.a")["matches"].to_pylist() == [0, 0, 1]


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frames_text_is_compared_as_csv_is_and_comes_back_as_it_was(kind, tmp_path):
    data = {"a": [" ZA", "Jose\u0301", "NA", None]}
    path = write_table(COUNTRIES + "José,4\n", tmp_path)
    found = joincount.count_per_row(kind(data), path, "t1.a = t2.a", null="NA")
    assert found.equals(kind(data | {"matches": [1, 1, 0, 0]}))
    with pytest.raises(joincount.InputError, match="null='NA'"):
        joincount.count(kind(data), path, "t1.a = t2.a")


@pytest.mark.parametrize("is_lossless", [False, True])
def test_duckdbs_uuids_equal_their_text(is_lossless, tmp_path):
    with duckdb.connect(config={"arrow_lossless_conversion": is_lossless}) as database:
        relation = database.sql(f"select uuid '{ID}' as a")
        relation.write_parquet(str(tmp_path / "t.parquet"))
        for table in (pa.table(relation), tmp_path / "t.parquet"):
            assert joincount.count(table, pa.table({"a": [str(ID)]}), "t1.a = t2.a") == 1


def test_uuid_keys_are_shown_as_uuids(tmp_path):
    found = joincount.count_per_key(write_table(IDS, tmp_path), pa.table({"a": [str(ID)]}), "t1.a = t2.a")
    assert found.to_pydict() == {"a": [ID, uuid.UUID(int=0)], "matches": [1, 0]}


def test_a_key_that_is_shown_keeps_its_zeros(tmp_path):
    table = write_table("a,b\n00501,1\n10001,2\n00501,3\n", tmp_path)
    assert joincount.count_per_key(table, table).to_pydict() == {"a": ["00501", "10001"], "matches": [1, 0]}
    assert joincount.rolling(table, "a", "b", 5)["a"].to_pylist() == ["00501", "10001", "00501"]


def test_full_width_digits_are_not_a_word_among_numbers(tmp_path):
    table = write_table("a,b\n3,1\n4,1\n３,2\n", tmp_path)
    with pytest.raises(joincount.InputError, match="'３' is not a number"):
        joincount.count(table, table)
