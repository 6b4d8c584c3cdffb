"""Dask and Celery, with real worker processes, started on first use."""
