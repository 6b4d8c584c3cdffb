import os
import sys
from pathlib import Path

import duckdb
import pytest

# Set before any engine starts, so that worker processes inherit them.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
# No JVM here runs long enough to repay the optimising compiler. Without it the code cache would shrink.
os.environ["SPARK_SUBMIT_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=240m -XX:+UseSerialGC"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

pytest_plugins = ["sessions", "schedulers"]

# Files are handed to the workers in order. These start first, as they take longest, mostly in waiting.
_FIRST = ["test_stopping.py", "test_celery.py", "test_engines.py", "test_urls.py"]


def pytest_addoption(parser):
    parser.addoption("--seeds", type=int, help="run only this many seeds of each property test")


def _parameters(item):
    return getattr(getattr(item, "callspec", None), "params", {})


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Tests that share a costly session go to one worker, and so do those of any one file."""

    def group_of(item):
        parameters = _parameters(item)
        names = {*item.fixturenames, *(value for value in parameters.values() if isinstance(value, str))}
        if names & {"connect_spark", "connect_address"}:
            return "connect"
        return "spark" if names & {"spark", "any_spark"} else item.path.name

    if seeds := config.getoption("seeds"):
        items[:] = [item for item in items if _parameters(item).get("seed", 0) < seeds]
    groups = {item: group_of(item) for item in items}
    for item, group in groups.items():
        item.add_marker(pytest.mark.xdist_group(group))
    # A failed fetch makes a local session forget its block manager, and lose large results from then on.
    items.sort(key=lambda item: item.path.name == "test_spark_retries.py")
    items.sort(key=lambda item: (groups[item] not in ("spark", "connect"), groups[item] not in _FIRST))


@pytest.fixture(scope="module")
def database():
    with duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}) as connection:
        connection.execute("set timezone = 'UTC'")
        yield connection


@pytest.fixture
def tiny_cuts(monkeypatch):
    """Returns a function that makes small inputs take the paths of large ones, at sizes drawn by `chance`."""
    from joincount.planning import sizing
    from joincount_udfs.model.plan import Limits

    def apply(chance, spills=True):
        partitions, unit_bytes = chance.choice([1, 2, 3, 7, 20]), chance.choice([40, 300, 3000, 10**6])
        sizes = [chance.choice(options) for options in ([200, 10**6], [2000, 9000, 10**6], [0, 2000, 10**6])]

        def with_cuts(sample, capacity):
            limits = Limits(*sizes, capacity.limits.scratch) if spills else capacity.limits
            if sizes[0] == 200:
                limits = limits._replace(page_bits=4, hot_rows=50)
            cuts = sample.cuts(partitions, hot_rows=sample.routed_rows / partitions / 2)
            return sample.plan._replace(cuts=cuts, limits=limits)

        monkeypatch.setattr(sizing, "with_cuts", with_cuts)
        monkeypatch.setattr(sizing, "unit_bytes", lambda *_: unit_bytes)

    return apply


@pytest.fixture(scope="module")
def far_client(dask_client):
    """It knows the cluster only by its address, so the workers fetch for themselves."""
    from distributed import Client

    with Client(dask_client.scheduler.address, set_as_default=False) as client:
        yield client
