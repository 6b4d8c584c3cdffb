"""Folders in which a log, and not the listing, says which files count.

Delta, Iceberg and Hudi keep deleted rows and old versions beside the live ones. A Spark streaming sink keeps
the files of batches that failed. The log may be in any folder above a file, however that file was named.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol
from urllib.parse import unquote

from joincount.sources.names import TEXT_SUFFIXES, format_suffix
from joincount_udfs.model.errors import InputError


class Log(NamedTuple):
    form: str
    glob: str  # what shows that a folder has this log
    reader: str = ""  # what reads such a table without Spark


SINK = Log("streaming sink", "_spark_metadata")
ICEBERG = Log("Iceberg", "metadata/*.metadata.json*", "polars.scan_iceberg(...)")
LOGS = (Log("Delta", "_delta_log", "polars.scan_delta(...)"), Log("Hudi", ".hoodie"), ICEBERG, SINK)


class Storage(Protocol):
    """What choosing a table's files needs of a disk, of S3 or of Hadoop, beyond a listing."""

    def logs_in(self, folders: Sequence[str]) -> Iterable[tuple[str, Log]]:
        """The logs that these folders hold, each with its folder."""

    def committed(self, sink: str) -> set[str]:
        """The names of the files that a streaming sink has committed."""

    def top(self, path: str, size: int) -> bytes:
        """The first bytes of a file."""


def uncommitted(storage: Storage, paths: Mapping[str, str]) -> set[str]:
    """Those of a table's files that a sink has not committed. Files of a versioned table are refused.

    `paths` gives for each file the part of its path that is under the table's folder.
    """
    sinks = []
    for folder, log in storage.logs_in(_folders_above(paths)):
        if log != SINK:
            without_spark = f", or without Spark {log.reader} or a DuckDB relation" if log.reader else ""
            raise InputError(
                f"{folder} is a table of {log.form}'s, whose files include deleted rows and old versions; "
                f"in Python, pass spark.read.table(...) instead{without_spark}"
            )
        sinks.append(folder)
    found = set()
    for sink in sinks:
        names = storage.committed(sink)
        inside = (path for path in paths if path.startswith(sink + "/"))
        found |= {path for path in inside if path.rpartition("/")[2] not in names}
    return found


def _folders_above(paths: Mapping[str, str]) -> list[str]:
    """The folders whose log could govern one of the files, outermost first."""
    folders = set()
    text_only = all(format_suffix(path) in TEXT_SUFFIXES for path in paths)
    depths = {path.rpartition("/")[0]: below.count("/") for path, below in paths.items()}
    for start, depth in depths.items():
        for height, folder in enumerate(ancestors(start)):
            folders.add(folder)
            # Only Parquet lies in folders with arbitrary names under a log, so for CSV the search can end.
            name = folder.rpartition("/")[2]
            if text_only and height >= depth and "=" not in name and name != "data":
                break
    return sorted(folders)


def ancestors(folder: str) -> Iterator[str]:
    """The folder and those above it, up to a bucket or to the first folder of a disk."""
    while folder and not folder.endswith((":", "/")):
        yield folder
        folder = folder.rpartition("/")[0]


def read_sink_log(folder: str, names: Iterable[str], read: Callable[[str], bytes]) -> set[str]:
    """The names of the committed files, from the log in `folder`, whose own files have `names`.

    Each batch has a file named by its number, and `9.compact` repeats all the batches up to 9. A data
    file's name holds a UUID, so it is enough to tell the file even if the sink was moved.
    """
    import json

    batches = {name: int(name.partition(".")[0]) for name in names if re.fullmatch(r"\d+(\.compact)?", name)}
    first = max((number for name, number in batches.items() if name.endswith(".compact")), default=0)
    committed = set()
    for name in sorted(batches, key=batches.__getitem__):
        if batches[name] < first:
            continue
        try:
            version, *lines = read(f"{folder}/{name}").splitlines()
            if version != b"v1":
                raise ValueError(version)
            for entry in map(json.loads, lines):
                file_name = unquote(entry["path"].rpartition("/")[2])
                if entry.get("action") == "delete":
                    committed.discard(file_name)
                else:
                    committed.add(file_name)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(
                f"{folder}/{name} is not a streaming sink's log that joincount can read, so the committed "
                "files are unknown; read the folder with Spark and pass the DataFrame"
            ) from None
    return committed
