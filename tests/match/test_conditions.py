"""Drawn conditions, types and data against DuckDB, and against exact arithmetic where DuckDB overflows."""

import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from drawing import draw, matches_by_key, matches_by_row

import joincount

SEEDS = 480


def check(case, tables, expected):
    try:
        assert joincount.count(*tables, on=case.on) == sum(expected), case.on
    except joincount.InputError as error:
        assert "give both ends one type" in str(error)
        ends = [field.type for table in case[:2] for field in table.schema if field.name in ("low", "high")]
        assert sorted(map(pa.types.is_floating, ends)) == [False, True], case.on
        return
    per_row = joincount.count_per_row(*tables, on=case.on)
    assert per_row["matches"].to_pylist() == expected, case.on
    assert per_row["id"].equals(case.t1["id"])
    if not case.keys:
        return
    try:
        per_key = joincount.count_per_key(*tables, on=case.on)
    except joincount.InputError as error:
        assert "floating-point keys cannot tell apart" in str(error)
        assert any(pa.types.is_floating(case.t2[f"other_{key}"].type) for key in case.keys)
    else:
        assert per_key.column_names[-1] == "matches" and sorted(per_key.column_names[:-1]) == case.keys
        assert per_key["matches"].to_pylist() == list(matches_by_key(case, expected).values()), case.on


@pytest.mark.parametrize("seed", range(0, SEEDS // 3, 2))
def test_drawn_conditions_agree_with_duckdb(seed, database, tiny_cuts):
    tiny_cuts(random.Random(seed))
    case = draw(seed)
    for name, table in (("t1", case.t1), ("t2", case.t2)):
        database.register("source", table)  # copied, since filters pushed into Arrow lose NaN's order
        database.execute(f"create or replace table {name} as from source")
    found = dict(
        database.execute(f"select t1.id, count(*) from t1 join t2 on {case.on} group by 1").fetchall()
    )
    expected = [found.get(row, 0) for row in range(case.t1.num_rows)]
    assert matches_by_row(case) == expected, case.on
    check(case, (case.t1, case.t2), expected)


@pytest.mark.parametrize("seed", range(1, SEEDS, 2))
def test_the_ends_of_every_type_agree_with_exact_arithmetic(seed, tiny_cuts):
    tiny_cuts(random.Random(seed))
    case = draw(seed)
    check(case, (case.t1, case.t2), matches_by_row(case))


@pytest.mark.parametrize("seed", range(SEEDS, SEEDS + SEEDS // 4, 2))
def test_parquet_files_agree_with_exact_arithmetic(seed, tiny_cuts, tmp_path):
    tiny_cuts(random.Random(seed))
    case, paths = draw(seed), [tmp_path / "t1.parquet", tmp_path / "t2.parquet"]
    for table, path in zip(case[:2], paths, strict=True):
        pq.write_table(table, path, row_group_size=20)
    check(case, paths, matches_by_row(case))
