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


@pytest.fixture
def tiny_cuts(monkeypatch):
    """Returns a function that makes small inputs take the paths of large ones, at sizes drawn by `chance`."""
    from joincount.engines import Engine
    from joincount.sources.tables import make_units
    from joincount_udfs.model.plan import Limits

    def apply(chance, spills=True):
        partitions, unit_bytes = chance.choice([1, 2, 3, 7, 20]), chance.choice([40, 300, 3000, 10**6])
        sizes = [chance.choice(options) for options in ([200, 10**6], [600, 3000, 10**6], [0, 2000, 10**6])]

        def complete(engine, sample):
            limits = Limits(*sizes, engine.options.scratch) if spills else engine.limits
            return sample.plan._replace(cuts=sample.cuts(partitions), limits=limits)

        def units(engine, tables):
            return make_units([table for table in tables if not table.is_spark], unit_bytes)

        monkeypatch.setattr(Engine, "complete", complete)
        monkeypatch.setattr(Engine, "units", units)

    return apply
