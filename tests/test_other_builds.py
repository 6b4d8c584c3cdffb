"""Builds of our dependencies that cannot be installed beside the usual ones. `make test` fetches them."""

import os
import subprocess
import sys
from pathlib import Path

BUILDS = Path(sys.prefix) / "other-builds"


def run_with(build, *arguments):
    settings = os.environ | {"PYTHONPATH": str(BUILDS / build)}
    done = subprocess.run([sys.executable, *arguments], env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.split()


def test_the_compiled_sqlglot_reads_queries_alike():
    assert run_with("sqlglot-c", "-c", "import sqlglot.parser as p; print(p.__file__)")[0].endswith(".so")
    spelling = Path(__file__).parent / "query" / "test_spelling.py"
    run_with("sqlglot-c", "-m", "pytest", "-q", "-p", "no:cacheprovider", str(spelling))


def test_the_study_that_needs_numba():
    tests = Path(__file__).parent / "benchmarking" / "with_numba.py"
    assert "passed" in run_with("numba", "-m", "pytest", "-q", "-p", "no:cacheprovider", str(tests))


def test_the_connect_client_alone_is_enough(connect_address, tmp_path):
    code = """
import sys, joincount, pyspark
from pyspark.sql import SparkSession

table = SparkSession.builder.remote(sys.argv[1]).getOrCreate().sql("select 1 as a, id as b from range(4)")
rolled = joincount.rolling(table, by="a", time="b", windows=2)
print(hasattr(pyspark, "SparkContext"), joincount.count(table, table))
print(sum(row[2] for row in rolled.collect()))
"""
    (script := tmp_path / "script.py").write_text(code)  # pyspark takes `python -c` for its own doctests
    assert run_with("pyspark-client", script, connect_address) == ["False", "6", "7"]
