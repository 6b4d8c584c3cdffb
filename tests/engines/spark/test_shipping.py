"""A shipped function, in a process that is told it is of another platform. See also test_spark_submit.py."""

import subprocess
import sys
import sysconfig

import pytest
from pyspark import cloudpickle

import joincount_udfs
from joincount.engines.spark.shipping import shipped
from joincount_udfs.match.sums import before_each

EXECUTOR = """
import pickle, platform, sys
sys.path += sys.argv[2:]
platform.machine = lambda machine=sys.argv[1] or platform.machine(): machine
import numpy
try:
    sums = pickle.load(sys.stdin.buffer)(numpy.arange(4))
    print(sums, sys.modules["joincount_udfs.loops.folding"].__file__)
except RuntimeError as error:
    print(error)
"""


@pytest.mark.parametrize(
    ("machine", "is_installed", "printed"),
    [
        ("", False, "[0 0 1 3 6] /proc/self/fd/"),
        ("other", True, f"[0 0 1 3 6] {joincount_udfs.__path__[0]}"),
        ("other", False, "install the same joincount on them"),
    ],
)
def test_where_an_executor_gets_the_compiled_loops(machine, is_installed, printed):
    folders = [sysconfig.get_path("purelib"), *[f"{joincount_udfs.__path__[0]}/.."] * is_installed]
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", EXECUTOR, machine, *folders],
        input=cloudpickle.dumps(shipped(before_each, is_generator=False)),
        capture_output=True,
    )
    assert printed in done.stdout.decode().replace("/../joincount_udfs", ""), done.stderr.decode()
