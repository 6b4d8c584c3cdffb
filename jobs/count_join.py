#!/usr/bin/env python
"""`joincount` on the session that spark-submit gives it.

spark-submit count_join.py T1 T2 [options]
spark-submit count_join.py rolling TABLE [options]
spark-submit count_join.py sql QUERY [NAME=TABLE ...]
"""

import sys
from pathlib import Path

if __name__ == "__main__":
    udfs = Path(__file__).resolve().parents[1] / "udfs"
    if (udfs / "joincount_udfs").is_dir():  # in a checkout, nothing has to be installed
        sys.path.insert(1, str(udfs))
    try:
        import numpy  # noqa: F401
        import pyarrow  # noqa: F401

        from joincount.cli import run, with_command
    except ImportError as error:
        sys.exit(
            f"joincount: {sys.executable} lacks {error.name}; set PYSPARK_PYTHON to a Python with joincount"
        )
    run(with_command(sys.argv[1:]), engine="spark")
