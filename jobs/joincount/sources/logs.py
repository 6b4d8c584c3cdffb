"""Folders in which a log, and not the listing, says which files count.

Delta, Iceberg and Hudi keep deleted rows and old versions beside the live ones. A Spark streaming sink keeps
the files of batches that failed. The log may be in any folder above a file, however that file was named.
Databricks keeps the parts of failed and overwritten jobs, and Redshift those of earlier exports; their logs
lie beside the parts.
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
_JOB_OF_PART = re.compile(r"/part-\d+-tid-(\d+)-[^/]*$")


class Storage(Protocol):
    """What choosing a table's files needs of a disk, of S3 or of Hadoop, beyond a listing."""

    def logs_in(self, folders: Sequence[str]) -> Iterable[tuple[str, Log]]:
        """The logs that these folders hold, each with its folder."""

    def committed(self, sink: str) -> set[str]:
        """The names of the files that a streaming sink has committed."""

    def dead_parts(self, folder: str, jobs: Mapping[str, str]) -> set[str]:
        """Of the parts that Databricks wrote to a folder, which are given with the numbers of their jobs."""

    def top(self, path: str, size: int) -> bytes:
        """The first bytes of a file."""


def uncommitted(storage: Storage, paths: Mapping[str, str]) -> set[str]:
    """Those of a table's files that their writer has not committed. Files of a versioned table are refused.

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
    jobs: dict[str, dict[str, str]] = {}  # that wrote each part, by folder
    for path in paths:
        if "-tid-" in path and (part := _JOB_OF_PART.search(path)):
            jobs.setdefault(path[: part.start()], {})[part[0][1:]] = part[1]
    for folder, parts in jobs.items():
        found |= {f"{folder}/{name}" for name in storage.dead_parts(folder, parts)}
    return found


def read_commits(
    folder: str, names: Iterable[str], read: Callable[[str], bytes], jobs: Mapping[str, str]
) -> set[str]:
    """The dead parts, from the marks among `names`. A job whose marks have been cleaned up was committed."""
    import json

    added, removed, marked, present = set(), set(), set(), set(names)
    for name in present:
        if name.startswith(("_started_", "_committed_")):
            marked.add(name.rpartition("_")[2])
        if name.startswith("_committed_"):
            try:
                commit = json.loads(read(f"{folder}/{name}"))
                added.update(commit["added"])
                removed.update(commit["removed"])
            except (ValueError, KeyError, TypeError):
                raise _unreadable(f"{folder}/{name}") from None
    for name in sorted(added - removed - present):
        if (part := _JOB_OF_PART.search(f"/{name}")) and part[1] in jobs.values():
            raise InputError(f"{folder} lacks {name}, which its job committed; copy the folder again")
    return {name for name, job in jobs.items() if name in removed or (job in marked and name not in added)}


def require_listed(manifest: str, content: bytes, paths: Sequence[str]) -> None:
    """Redshift names its manifest and its parts with one prefix."""
    prefix = manifest[: -len("manifest")]
    listed = {url.decode(errors="replace") for url in re.findall(rb'"url"\s*:\s*"[^"]*/([^"/]*)"', content)}
    parts = (path for path in paths if path.startswith(prefix))
    found = {path.rpartition("/")[2] for path in parts if re.search(r"\d{4}_part_\d\d[^/]*$", path)}
    if listed and found and (odd := listed ^ found):
        problem = (
            "lists {}, which is missing" if min(odd) in listed else "does not list {}, which may be older"
        )
        raise InputError(
            f"{manifest} {problem.format(min(odd))}; mend the folder, or name the parts with a glob"
        )


def _unreadable(log: str) -> InputError:
    return InputError(
        f"{log} is not a log that joincount can read, so the committed files are unknown; read the folder "
        "with Spark and pass the DataFrame"
    )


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
            raise _unreadable(f"{folder}/{name}") from None
    return committed
