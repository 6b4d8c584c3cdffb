"""From what the user passed to Tables."""

import os
from collections.abc import Sequence

from joincount.running.run import Run
from joincount.sources import frames, lazy, listing, pipes, streams
from joincount.sources.host import Host
from joincount.sources.spooled import SpooledTable
from joincount.sources.tables import FileTable, MemoryTable, Table
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.units import FileShard


def paths_of(value: object) -> list[str] | None:
    items = value if isinstance(value, list | tuple) else [value]
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else None


def paths_among(*values: object) -> list[str]:
    return [path for value in values for path in paths_of(value) or ()]


def are_one(first: object, second: object) -> bool:
    return first is second or (paths_of(first) is not None and paths_of(first) == paths_of(second))


class Opener:
    """Opens the two tables of a run."""

    def __init__(self, values: Sequence[object], host: Host) -> None:
        self.values, self.host = values, host
        self.pipes = [path for value in values for path in paths_of(value) or () if pipes.is_pipe(path)]
        self._copies: dict[str, FileShard] = {}

    def open(self, number: int, encoding: str) -> Table:
        value, name = self.values[number], TABLES[number]
        paths = paths_of(value)
        if paths is not None and not (paths and all(paths)):
            raise InputError(f"{name} is empty; give a file, a folder, a glob or a URL")
        is_piped = any(path in self.pipes for path in paths or ())
        # The engine has the first look, for the tables that only it can read.
        if not is_piped and (table := self.host.own_table(value, paths, number)):
            return table
        if paths is None:
            return self._open_object(value, number)
        found = {path: self._files(path) for path in dict.fromkeys(paths)}
        listing.checked([file for files in found.values() for file in files], name)
        files = [file for path in paths for file in found[path]]  # to write one path twice is no accident
        return pipes.PipedTable(number, files, encoding) if is_piped else FileTable(number, files, encoding)

    def _open_object(self, value: object, number: int) -> Table:
        if (frame := frames.as_frame(value)) is not None:
            return MemoryTable(number, frame, keeps_views=self.host.shares_memory)
        if source := lazy.source_of(value, number, self.host) or streams.source_of(value, number, self.host):
            return SpooledTable(number, source)
        raise InputError(
            f"{TABLES[number]} must be a path, a list of paths, a Spark, pandas, Polars or Arrow table, "
            f"a DuckDB relation, or an Arrow dataset or stream, not {type(value).__name__}"
        )

    def _files(self, path: str) -> list[FileShard]:
        if path in self.pipes:
            self._copies = self._copies or pipes.copied(self.pipes, self.host)
            return [self._copies[path]]
        if not listing.is_url(path) or path.startswith("file:"):
            return listing.list_local(path)
        from joincount.sources import urls

        if not path.startswith(urls.SCHEMES):
            message = f"{listing.without_secrets(path)}: only http, https and s3 URLs can be read"
            raise InputError(f"{message} here; --engine spark reads the paths that Spark can")
        return urls.list_url(path, self.host.run)


def showing_rows(
    tables: list[Table], needed: list[str], is_self_join: bool, is_streamed: bool
) -> list[Table]:
    """The tables for an answer per row, which has all of t1's columns.

    Unless it `is_streamed` to a file, that answer holds t1 in memory, so a lazy t1 may as well be a frame.
    """
    t1, t2 = tables
    if not isinstance(t1, SpooledTable):
        return tables
    if is_streamed:
        t1.keeps_all_columns = True
        return tables
    t1.source.require_comparable(needed)
    frame = MemoryTable(t1.number, t1.source.whole())
    return [frame, frame.as_second() if is_self_join else t2]


def downloaded(tables: Sequence[Table], folder: str, run: Run) -> list[Table]:
    from joincount.sources import urls

    copies = urls.download_all(
        [file for table in tables for file in table.files if file.is_remote], folder, run
    )
    return [
        FileTable(table.number, [copies.get(file.path, file) for file in table.files], table.encoding)
        if isinstance(table, FileTable)
        else table
        for table in tables
    ]
