import os
import sys
from pathlib import Path

import pytest

# Set before any engine starts, so that worker processes inherit them.
os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ["PYSPARK_PYTHON"] = sys.executable
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

pytest_plugins = ["sessions", "schedulers"]

# Files are handed to the workers in order. These start first, as they take longest, mostly in waiting.
_FIRST = ["test_stopping.py", "test_celery.py", "test_engines.py", "test_urls.py"]


def pytest_collection_modifyitems(items):
    """Spark's files follow one another, so that few workers have to start a session."""
    items.sort(key=lambda item: (item.path.name not in _FIRST, "spark" not in item.path.name))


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
