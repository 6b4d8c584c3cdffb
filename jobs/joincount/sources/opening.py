"""From what the user passed to Tables."""

import os
from collections.abc import Callable, Sequence

from joincount.run import Run
from joincount.sources import frames, listing
from joincount.sources.tables import FileTable, MemoryTable, Table
from joincount_udfs.model.datatypes import TABLES
from joincount_udfs.model.errors import InputError


def paths_of(value: object) -> list[str] | None:
    items = value if isinstance(value, list | tuple) else [value]
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else None


def are_one(first: object, second: object) -> bool:
    return first is second or (paths_of(first) is not None and paths_of(first) == paths_of(second))


def open_table(
    value: object,
    number: int,
    encoding: str,
    run: Run,
    own_table: Callable[[object, list[str] | None, int], Table | None],
) -> Table:
    """`own_table` gives the engine the first look, for the tables that only it can read."""
    paths = paths_of(value)
    if paths is not None and not (paths and all(paths)):
        raise InputError(f"{TABLES[number]} is empty; give a file, a folder, a glob or a URL")
    if table := own_table(value, paths, number):
        return table
    if paths is None:
        # A stream may be fed by something that belongs to that thread, such as a SQLite cursor.
        return MemoryTable(number, run.guard.on_callers_thread(lambda: frames.as_frame(value, number)))
    files = []
    for path in paths:
        if not listing.is_url(path) or path.startswith("file:"):
            files += listing.list_local(path)
            continue
        from joincount.sources import urls

        if not path.startswith(urls.SCHEMES):
            message = f"{listing.without_secrets(path)}: only http, https and s3 URLs can be read"
            raise InputError(f"{message} here; --engine spark reads the paths that Spark can")
        files += urls.list_url(path, run)
    return FileTable(number, listing.checked(files, TABLES[number]), encoding)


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
