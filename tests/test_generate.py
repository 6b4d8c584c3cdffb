import argparse
import errno
import inspect
import re
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from pyarrow import csv

from joincount.cli.generate import add_arguments, bounded_zipf, generate
from joincount_udfs.model.errors import InputError

TINY = {"t1_size": 25, "t2_size": 10, "shard_rows": 10}


def rows(folder, table):
    lines = [line for path in folder.glob(f"{table}-*.csv") for line in path.read_text().splitlines()]
    return [tuple(map(int, line.split("\t"))) for line in lines]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_names_and_format(tmp_path):
    paths = generate(tmp_path / "new" / "data", **TINY)
    assert [path.name for path in paths] == ["t1-0.csv", "t1-1.csv", "t1-2.csv", "t2-0.csv"]
    assert sorted(paths[0].parent.iterdir()) == paths
    assert [path.read_bytes().count(b"\n") for path in paths] == [10, 10, 5, 10]
    assert all(re.fullmatch(rb"(\d+\t\d+\n)+", path.read_bytes()) for path in paths)


def test_ranges_include_both_ends(tmp_path):
    drawn = []
    for seed in range(20):
        generate(tmp_path, t1_size=10, t2_size=0, t1_conflict_ratio=3, seed=seed, overwrite=True)
        drawn += rows(tmp_path, "t1")
    assert {a for a, _ in drawn} == {0, 1, 2, 3}
    assert {b for _, b in drawn} == set(range(11))


def test_distinct_wins_over_the_conflict_ratio(tmp_path):
    generate(tmp_path, t1_size=500, t2_size=500, t1_conflict_ratio=2, t1_distinct=7, t2_distinct=1)
    assert {a for a, _ in rows(tmp_path, "t1")} == set(range(7))
    assert {a for a, _ in rows(tmp_path, "t2")} == {0}


def test_a_long_shard_and_an_empty_table(tmp_path):
    t1, t2 = generate(tmp_path, t1_size=260_001, t2_size=0, shard_rows=10**9)
    lines = t1.read_bytes().splitlines()
    assert len(lines) == 260_001
    assert len(set(lines)) > 259_000
    assert t2.read_bytes() == b""


def test_the_seed_decides_the_files(tmp_path):
    for name, seed in [("first", 1), ("again", 1), ("other", 2)]:
        generate(tmp_path / name, t1_size=100, t2_size=100, shard_rows=20, seed=seed)
    first = contents(tmp_path / "first")
    assert first == contents(tmp_path / "again")
    assert len({*first.values(), *contents(tmp_path / "other").values()}) == 20


@pytest.mark.parametrize("exponent", [0.5, 1.0, 1.2, 4.0, 500.0])
@pytest.mark.parametrize("values", [1, 20])
def test_zipf_follows_its_law(exponent, values):
    drawn = bounded_zipf(np.random.default_rng(0), exponent, values, 200_000)
    weights = np.arange(1.0, values + 1) ** -exponent
    assert np.bincount(drawn, minlength=values) / 200_000 == pytest.approx(weights / weights.sum(), abs=0.004)


def test_zipf_skews_both_tables(tmp_path):
    generate(tmp_path, t1_size=1000, t2_size=1000, t1_distinct=10**15, t2_distinct=50, zipf=2)
    for table in ("t1", "t2"):
        assert 550 < Counter(a for a, _ in rows(tmp_path, table))[0] < 680


@pytest.mark.parametrize("name", ["t1-0.csv", "t2-17.csv", "t1.csv", "t2.parquet", "t1-0.csv.gz", "t2"])
def test_refuses_a_folder_with_a_table(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name}.*--overwrite"):
        generate(tmp_path, **TINY)
    assert contents(tmp_path) == {name: b"mine"}


def test_overwrite_replaces_only_its_own_shards(tmp_path):
    others = ["notes.txt", "t1.csv", "t1-0.csv.gz", "t1-old.csv", "t3-0.csv"]
    for name in [*others, "t1-0.csv", "t2-99.csv"]:
        (tmp_path / name).write_text("mine")
    paths = generate(tmp_path, **TINY, overwrite=True)
    after = contents(tmp_path)
    assert set(after) == {*others, *(path.name for path in paths)}
    assert {name for name, text in after.items() if text == b"mine"} == set(others)


def test_a_failure_leaves_the_folder_as_it_was(tmp_path, monkeypatch):
    generate(tmp_path, **TINY)
    before = contents(tmp_path)
    write_csv = csv.write_csv

    def fill_the_disk(batch, file, options):
        write_csv(batch, file, options)
        if len(batch) == 5:
            raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(csv, "write_csv", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        generate(tmp_path, **TINY, seed=1, overwrite=True)
    assert contents(tmp_path) == before


def test_refuses_a_file_for_a_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="is a file"):
        generate(tmp_path / "file", **TINY)


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("t1_size", -1),
        ("t2_size", 1.5),
        ("t1_conflict_ratio", 0),
        ("t2_distinct", 0),
        ("t1_distinct", 2**64),
        ("zipf", 0),
        ("zipf", float("nan")),
        ("shard_rows", 0),
        ("seed", -1),
    ],
)
def test_bad_values_name_their_option(tmp_path, keyword, value):
    with pytest.raises(InputError, match="--" + keyword.replace("_", "-")):
        generate(tmp_path / "data", **{keyword: value})
    assert not (tmp_path / "data").exists()


def test_flags_match_the_keywords_and_their_defaults():
    parser = argparse.ArgumentParser()
    add_arguments(parser)
    defaults = {name: parameter.default for name, parameter in inspect.signature(generate).parameters.items()}
    assert vars(parser.parse_args(["data"])) == defaults | {"folder": "data"}
    assert "--t2-conflict-ratio" in parser.format_help()


def test_the_options_need_neither_numpy_nor_arrow():
    script = (
        "import argparse, sys, joincount.cli.generate as g; g.add_arguments(argparse.ArgumentParser());"
        "print(sorted({'numpy', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
