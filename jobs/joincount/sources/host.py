"""What opening a table needs of the engine, whose folder this one may not import."""

from contextlib import ExitStack
from typing import Protocol

from joincount.running.run import Run
from joincount.sources.tables import Table
from joincount_udfs.model.plan import Limits


class Host(Protocol):
    name: str
    shares_memory: bool
    run: Run
    stack: ExitStack  # unwound when the run ends, however it ends
    limits: Limits

    def own_table(self, value: object, paths: list[str] | None, number: int) -> Table | None: ...

    def private_folder(self) -> str: ...
