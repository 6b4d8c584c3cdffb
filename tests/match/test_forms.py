"""Drawn conditions in every form against DuckDB's plain join: in all, per key, per row and per group."""

import random

import pytest
from expressing import Writer, for_duckdb, for_spark, table

import joincount

SEEDS = 300


def load(database, chance):
    tables = [table(chance, chance.choice([0, 1, *[25, 60] * 8])) for _ in range(2)]
    tables = tables[:1] * 2 if chance.random() < 0.2 else tables
    for name, rows in zip(("t1", "t2"), tables, strict=True):
        database.register("source", rows)  # copied, since filters pushed into Arrow lose NaN's order
        database.execute(f"create or replace table {name} as from source")
    return tables


def rows_of(answer, names):
    return list(zip(*(answer[name].to_pylist() for name in names), strict=True))


def as_floats(row):
    return tuple(None if cell is None else float(cell) for cell in row)


def close_to(rows):
    return [
        tuple(
            None if value is None else pytest.approx(value, nan_ok=True, rel=1e-12, abs=1e-12)
            for value in as_floats(row)
        )
        for row in rows
    ]


@pytest.mark.parametrize("seed", range(SEEDS))
def test_drawn_forms_agree_with_duckdb(seed, database, tiny_cuts):
    chance, writer = random.Random(seed), Writer(seed, is_portable=True)
    if seed % 4:
        tiny_cuts(chance)
    t1, t2 = load(database, chance)
    on, label = writer.condition(), writer.on_table("int", "t1", 1)
    wanted = writer.on_table("bool", "t2", 1)
    measures = {
        "n": "count(*)",
        "total": f"sum({writer.on_table(chance.choice(['int', 'decimal']), 't2')})",
        "mean": f"avg({writer.on_table('double', 't2', 1)}) filter (where {wanted})",
    }
    select = ", ".join(f"{measure} as {name}_" for name, measure in measures.items())
    names = [f"{name}_" for name in measures]

    def ours(**keywords):
        return joincount.aggregate(t1, t2, for_spark(select), on=for_spark(on), **keywords)

    def theirs(group):
        joined = f"select {group} as g, {select} from t1 join t2 on {on} group by all"
        return {key: measured for key, *measured in database.execute(for_duckdb(joined)).fetchall()}

    def assert_same(answer, keys, expected):
        found = [as_floats(row) for row in rows_of(answer, names)]
        assert found == close_to(expected.get(key, (0, None, None)) for key in keys), (on, select)
        assert set(expected) <= set(keys)

    by_row = theirs("t1.id")
    assert joincount.count(t1, t2, for_spark(on)) == sum(row[0] for row in by_row.values()), on
    assert_same(ours(per="row"), range(t1.num_rows), by_row)
    if seed % 3 == 0:
        assert_same(ours(), [0], theirs("0"))
    elif seed % 3 == 1:
        grouped = ours(by=[f"{for_spark(label)} as g"])
        assert_same(grouped, grouped["g"].to_pylist(), theirs(label))
    elif "t1.k = t2.k" in on or "t2.k = t1.k" in on:
        keys = list(dict.fromkeys(t1["k"].drop_null().to_pylist()))
        assert_same(ours(per="key"), keys, theirs("t1.k"))


@pytest.mark.oldest
@pytest.mark.parametrize("seed", range(60))
def test_operators_bind_as_in_duckdb(seed, database):
    writer, rows = Writer(seed, is_portable=True), table(random.Random(seed), 40)
    typed = [writer.as_typed(kind) for kind in ["int", "bool", "bool"] * 4]
    select = ", ".join(f"max({expression}) as m{number}" for number, expression in enumerate(typed))
    ours = joincount.aggregate(rows, rows, select, on="t1.id = t2.id", per="key")
    database.register("typed", rows)
    theirs = database.sql(f"select id, {select} from typed group by id order by id").to_arrow_table()
    for expression, found, expected in zip(typed, ours.columns[1:], theirs.columns[1:], strict=True):
        assert found.to_pylist() == expected.to_pylist(), expression
