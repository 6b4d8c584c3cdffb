"""Answers that other engines gave on public data."""

import subprocess

import pytest

import joincount
from benchmarks.datasets import flights_path

WEEK = "t2.time_hour between t1.time_hour - interval 7 days and t1.time_hour"


@pytest.mark.parametrize(
    ("on", "options", "expected"),
    [
        ("t1.flight = t2.flight and t1.dep_delay > t2.dep_delay", {}, 38_055_190),
        ("t1.tailnum = t2.tailnum and t1.time_hour > t2.time_hour", {"null": "NA"}, 28_193_918),
        ("t1.carrier = t2.carrier and t1.dep_delay > t2.dep_delay", {}, 6_601_297_398),
        (f"t1.origin = t2.origin and t1.dest = t2.dest and {WEEK}", {}, 25_002_626),
    ],
)
def test_flights_agree_with_duckdb(on, options, expected):
    assert joincount.count(flights_path(), flights_path(), on, **options) == expected


def test_missing_tail_numbers_are_not_taken_for_one_aircraft():
    on = "t1.tailnum = t2.tailnum and t1.time_hour > t2.time_hour"
    with pytest.raises(joincount.InputError, match=r"t1\.tailnum has 'NA'.*null='NA'"):
        joincount.count(flights_path(), flights_path(), on)


def test_tpch_customers_agree_with_trino(tmp_path):
    command = [
        "tpchgen-cli",
        "parquet",
        "-s",
        "0.01",
        "--tables=customer",
        f"--output-dir={tmp_path}",
    ]
    subprocess.run(command, check=True, capture_output=True)
    on = "t1.c_nationkey = t2.c_nationkey and t1.c_custkey < t2.c_custkey"
    assert joincount.count(tmp_path, tmp_path, on) == 45_022
