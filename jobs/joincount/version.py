"""Dask's and Celery's workers run their own copy of joincount, and another version may misread a plan."""

from joincount_udfs.model.errors import EngineError

__version__ = "0.3.0.dev0"


def require_version(drivers: str) -> None:
    if drivers != __version__:
        raise EngineError(
            f"a worker has joincount {__version__} and the driver {drivers}; "
            "install the same version on both, and restart the workers"
        )
