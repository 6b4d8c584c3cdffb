"""Dask's and Celery's workers run their own copy of joincount, and another version may misread a plan."""

import joincount
from joincount_udfs.model.errors import EngineError


def require_version(drivers: str) -> None:
    if drivers != joincount.__version__:
        raise EngineError(
            f"a worker has joincount {joincount.__version__} and the driver {drivers}; "
            "install the same version on both, and restart the workers"
        )
