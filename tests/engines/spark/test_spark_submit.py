"""Spark as it is launched: by the command, and by spark-submit on executors in processes of their own."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import duckdb
import pyspark
import pytest

ROOT = Path(__file__).parents[3]
LOSING_AN_EXECUTOR = """
import os, psutil, joincount, numpy as np, pyarrow as pa
from pyspark.sql import SparkSession
from joincount.engines.spark import SparkEngine

armed = os.path.abspath("armed")

def read(batches):
    from pyspark import TaskContext
    if TaskContext.get().partitionId() == 5 and os.path.exists(armed):  # by now it holds shuffle blocks
        os.remove(armed)
        executor = next(parent for parent in psutil.Process().parents() if parent.name() == "java")
        assert "org.apache.spark.executor.CoarseGrainedExecutorBackend" in executor.cmdline()
        executor.kill()
    yield from batches

def choose_and_arm(*arguments, choose=SparkEngine.choose):
    open(armed, "w").close()
    return choose(*arguments)

SparkEngine.choose = choose_and_arm
t2 = SparkSession.builder.getOrCreate().range(0, 100_000, 1, 6).selectExpr("id % 2 as a", "id as b")
print(joincount.count(t2.mapInArrow(read, t2.schema), t2, strategy="rank"))


# Again, in a lazy answer, whose rows Spark shuffles.
rolled = joincount.rolling(t2.mapInArrow(read, t2.schema), by="a", time="b", windows=10)
print(rolled.groupBy().sum("n_10").first()[0], os.path.exists(armed))

# Far more than one of this session's messages holds.
frame = pa.table({"a": np.arange(2_000_000) // 2, "b": np.random.default_rng(0).random(2_000_000)})
print(joincount.count(frame, frame, engine=t2.sparkSession))
"""


@pytest.fixture
def run(tmp_path):
    """Runs a command outside the checkout, beside two tables that have 3 matches."""
    (tmp_path / "t1.csv").write_text("a,b\n1,6\n2,4\n3,\n")
    (tmp_path / "t2.csv").write_text("a,b\n1,1\n1,5\n2,3\n")

    def run(*command, **variables):
        environment = os.environ | variables
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=600
        )

    return run


@pytest.fixture
def submit(run, tmp_path):
    """spark-submit on two executors, whose Python has the libraries but not joincount."""
    venv.create(tmp_path / "bare", symlinks=True)
    (packages,) = (tmp_path / "bare").glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(
        sysconfig.get_path("purelib")
    )  # whose own .pth files are not read
    python = tmp_path / "bare" / "bin" / "python"
    assert "No module named 'joincount_udfs'" in run(python, "-c", "import numpy, joincount_udfs").stderr
    (home := tmp_path / "spark").mkdir()  # the workers write under it
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    return lambda *arguments: run(
        "spark-submit",
        *("--master", "local-cluster[2,1,1024]"),
        *("--conf", "spark.ui.enabled=false"),
        *("--conf", "spark.driver.host=127.0.0.1"),
        *("--conf", "spark.scheduler.minRegisteredResourcesRatio=1"),
        *arguments,
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
        PYSPARK_PYTHON=str(python),
        PYSPARK_DRIVER_PYTHON=sys.executable,
        JAVA_TOOL_OPTIONS=os.environ["SPARK_SUBMIT_OPTS"],  # for the executors too
    )


def test_spark_submit_ships_the_workers_code(submit):
    options = "--config", ROOT / "conf" / "example.toml", "--hot-key-rows", "1"  # a join and the pandas UDF
    done = submit(ROOT / "jobs" / "count_join.py", "t1.csv", "t2.csv", *options)
    assert (done.returncode, done.stdout) == (0, "3\n"), done.stdout + done.stderr[-3000:]
    assert "joincount: skipped 1 row of t1" in done.stderr


def test_a_config_file_is_a_whole_job(submit, tmp_path):
    (tmp_path / "job.toml").write_text(
        """
        query = "select x.a, count(*) as n from x join y on x.a = y.a and x.b > y.b group by 1"
        output = "answer/"
        tables = { x = "t1.csv", y = "t2.csv" }
        """
    )
    done = submit(ROOT / "jobs" / "count_join.py", "--config", "job.toml")
    assert (done.returncode, done.stdout) == (0, ""), done.stdout + done.stderr[-3000:]
    assert duckdb.sql(f"from '{tmp_path}/answer/*.parquet' order by 1").fetchall() == [(1, 2), (2, 1)]


def test_an_executor_killed_in_mid_run_and_a_large_table_in_memory(submit, tmp_path):
    (tmp_path / "job.py").write_text(LOSING_AN_EXECUTOR)
    limits = "rpc.message.maxSize=8", "sql.execution.arrow.localRelationThreshold=3MB"  # a 16th of the usual
    done = submit(*(f"--conf=spark.{limit}" for limit in limits), "job.py")
    counts = done.stdout.splitlines()[-3:]
    assert counts == [str(50_000 * 49_999), f"{100_000 * 5 - 20} False", "1000000"], (
        done.stdout + done.stderr[-3000:]
    )
    assert "Lost executor" in done.stderr


def test_the_command_starts_a_quiet_session(run):
    done = run("joincount", "count", ".", "--engine", "spark", "--json")
    facts = json.loads(done.stdout)
    assert (done.returncode, facts["count"], facts["engine"]) == (0, 3, "spark")
    assert done.stderr.splitlines()[-1] == "joincount: skipped 1 row of t1 with a null, which matches nothing"
    assert not any(noise in done.stderr for noise in ("WARN ", "FutureWarning", "Traceback"))


def test_the_command_reaches_a_connect_server(run, connect_address):
    done = run("joincount", "count", ".", "--engine", "spark", "--address", connect_address, "--per", "key")
    assert sorted(done.stdout.split()) == ["1,2", "2,1", "3,0", "a,matches"], done.stderr


def test_without_java(run, tmp_path):
    done = run("joincount", "count", ".", "--engine", "spark", JAVA_HOME=str(tmp_path))
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("joincount: Spark needs Java 17 or 21") and done.stderr.count("\n") == 1
