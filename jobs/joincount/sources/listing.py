"""Which files a table is made of."""

import os
import re
import stat
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from joincount.sources import logs, names
from joincount.sources.names import PARQUET_SUFFIXES, TEXT_SUFFIXES, Purpose
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.units import COMPRESSIONS, FileShard

_FOREIGN_SUFFIXES = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".orc", ".avro", ".feather", ".arrow"}
_FOREIGN_SUFFIXES |= {".xz", ".lz4", ".snappy", ".deflate", ".7z", ".tar", ".tgz"}


class Entry(NamedTuple):
    """A file that a listing found, which may or may not be part of the table."""

    path: str  # in full
    below: str  # the part of it under the table's folder; empty if the file itself was named
    size: int
    modified: int | None = None


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+:/", path)) and not os.path.exists(path)


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", re.sub(r"\?[^@]*$|\?.*=.*", "", url)) if is_url(url) else url


def describe_file(path: str, label: str, size: int, modified: int | None, below: str = "") -> FileShard:
    """`below` is the part of the path under the table's folder."""
    compression = COMPRESSIONS.get(os.path.splitext(label.lower())[1])
    suffix = names.format_suffix(label)
    is_parquet = suffix in PARQUET_SUFFIXES
    if suffix in _FOREIGN_SUFFIXES or (compression and is_parquet):
        raise InputError(f"{label}: only Parquet and CSV (plain, .gz, .zst, .bz2 or .zip) can be read")
    folders = []
    for folder in below.split("/")[:-1]:
        if "=" in folder[1:]:
            column, _, value = folder.partition("=")
            folders.append((unquote(column), "" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)))
    return FileShard(
        path, label, size, modified, is_parquet=is_parquet, compression=compression, folders=tuple(folders)
    )


def data_among(entries: Sequence[Entry], storage: logs.Storage, globs: Sequence[str] = ()) -> list[Entry]:
    """The files that hold the table's rows. Every way of listing ends here.

    `globs` are the parts of the path from its first wildcard on.
    """
    roles = {entry: names.role_of(entry.below, globs) for entry in entries}
    visible = [entry for entry, role in roles.items() if role is not Purpose.OTHER]
    uncommitted = logs.uncommitted(storage, {entry.path: entry.below for entry in visible})
    data: list[Entry] = []
    manifests: list[Entry] = []
    for entry in visible:
        if entry.path in uncommitted:
            continue
        if roles[entry] is Purpose.DATA:
            data.append(entry)
        elif roles[entry] is Purpose.DATA_UNLESS_MANIFEST:
            is_manifest = entry.size and names.is_manifest(storage.top(entry.path, names.TOP_BYTES))
            (manifests if is_manifest else data).append(entry)
        elif entry.size and not _is_note(entry, roles[entry], storage):
            raise unclear_error(entry.path)
    if uncommitted and not data:
        raise _uncommitted_error(min(uncommitted))
    for manifest in manifests:
        logs.require_listed(manifest.path, storage.top(manifest.path, manifest.size), [e.path for e in data])
    return data


def _uncommitted_error(path: str) -> InputError:
    return InputError(f"{path} was never committed, or has been replaced, as the log in its folder shows")


def _is_note(entry: Entry, role: Purpose, storage: logs.Storage) -> bool:
    return role is Purpose.NOTE_IF_PROSE and names.is_prose(storage.top(entry.path, names.TOP_BYTES))


def unclear_error(path: str) -> InputError:
    return InputError(
        f"{without_secrets(path)} is named like a note or a hidden file, but may hold rows; rename it if it "
        "is part of the table, and if not, move it or name the other files with a glob"
    )


def natural_order(text: str) -> list[str | int]:
    """t1-2.csv comes before t1-10.csv."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def checked(files: list[FileShard], where: str) -> list[FileShard]:
    if not files:
        raise InputError(f"{where} holds no data files")
    csv = next((file.label for file in files if file.size and not file.is_parquet), None)
    parquet = next((file.label for file in files if file.size and file.is_parquet), None)
    if csv and parquet:
        raise InputError(f"{where} holds both CSV ({csv}) and Parquet ({parquet}); name one kind with a glob")
    for first, second in _twins(
        [file for file in files if file.size and not file.label.startswith(("http:", "https:"))]
    ):
        twice = f"{first.label} twice" if first.label == second.label else f"{first.label} and {second.label}"
        raise InputError(
            f"{where} has {twice}, and would count the same rows twice; remove one, or name the files with "
            "a glob that leaves it out"
        )
    return files


def _twins(files: list[FileShard]) -> Iterator[tuple[FileShard, FileShard]]:
    """One file that is reached in two ways, or a file and a compressed or spare copy of it."""
    by_name: dict[str, FileShard] = {}
    by_inode: dict[tuple[int, int], FileShard] = {}
    stamps = Counter((file.size, file.modified) for file in files)
    for file in files:
        if (name := names.original_of(file.path)) in by_name:
            yield by_name[name], file
        by_name[name] = file
        if file.modified is not None and stamps[file.size, file.modified] > 1:  # most need no second look
            status = os.stat(file.path)
            if (first := by_inode.setdefault((status.st_dev, status.st_ino), file)) is not file:
                yield first, file


def glob_root(path: str) -> str:
    """The folders above the first wildcard; the whole path if it has none."""
    return re.split(r"[^/]*[*?[]", path)[0]


def list_local(path: str) -> list[FileShard]:
    if path.startswith("file:/"):
        path = _path_of_file_url(path)
    if not os.path.lexists(path):
        path = os.path.expanduser(path)
    try:
        if os.path.lexists(path) or glob_root(path) == path:
            root, globs, matches = os.path.join(path, ""), [], [path]
        else:
            root = glob_root(path)
            globs = path[len(root) :].split("/")
            matches = _matches(root, globs)
        # `**` matches a folder and also each file in it.
        entries = {e.below: e for match in matches for e in _entries(match, match[len(root) :], globs)}
        data = data_among(list(entries.values()), _Disk(), globs)
        targets = {os.path.realpath(entry.path): "" for entry in data if os.path.islink(entry.path)}
        if uncommitted := logs.uncommitted(_Disk(), targets):
            raise _uncommitted_error(min(uncommitted))
        files = [local_file(entry, root + entry.below if entry.below else path) for entry in data]
        return checked(files, path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path!r} is not a path") from None


def _path_of_file_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.netloc not in ("", "localhost"):
        raise InputError(f"{without_secrets(url)} names a host; a local file is written file:///path")
    return unquote(parts.path)


def _matches(root: str, globs: list[str]) -> list[str]:
    import glob

    def visible(pattern: str) -> Iterator[str]:
        for match in glob.iglob(root + pattern, recursive=True):
            folders = match[len(root) :].split("/")[:-1]
            if not any(names.is_hidden(folder, globs) for folder in folders):
                yield match

    for depth in range(1, len(globs)):  # glob says nothing of a folder that it may not look into
        for folder in visible("/".join(globs[:depth]) + "/"):
            if not os.access(folder, os.R_OK | os.X_OK):
                raise InputError(f"{folder}: Permission denied")
    matches = sorted(visible("/".join(globs)), key=natural_order)
    if not matches:
        raise InputError(f"{root}{'/'.join(globs)} matches no file")
    return matches


def _entries(path: str, below: str, globs: list[str]) -> Iterator[Entry]:
    """The files at or under a path. Links among its folders are resolved, since a log may be above them."""
    if os.path.isdir(path):
        if not names.is_hidden(os.path.basename(below), globs):
            yield from _under(os.path.realpath(path), os.path.join(below, ""), set())
    elif names.role_of(below, globs) is not Purpose.OTHER:
        folder, name = os.path.split(path)
        yield _entry(os.path.join(os.path.realpath(folder), name), below, os.stat(path))


def _under(folder: str, below: str, ancestors: set[tuple[int, int]]) -> Iterator[Entry]:
    status = os.stat(folder)
    identity = (status.st_dev, status.st_ino)
    if identity in ancestors:
        raise InputError(f"{below.rstrip('/')} in {folder} is a link to a folder that holds it")
    with os.scandir(folder) as found:
        children = sorted(found, key=lambda child: natural_order(child.name))
    for child in children:
        if child.is_dir():
            if not names.is_hidden(child.name):
                inner = os.path.realpath(child.path) if child.is_symlink() else child.path
                yield from _under(inner, f"{below}{child.name}/", ancestors | {identity})
        elif names.role_of(child.name) is not Purpose.OTHER:
            yield _entry(child.path, below + child.name, child.stat())


def _entry(path: str, below: str, status: os.stat_result) -> Entry:
    if not stat.S_ISREG(status.st_mode):
        raise _pipe_error(path)
    return Entry(path, below, status.st_size, status.st_mtime_ns)


def _pipe_error(path: str) -> InputError:
    return InputError(
        f"{path} is a pipe or a device; name a pipe by itself, as a table, or save it to a file"
    )


def local_file(entry: Entry, label: str) -> FileShard:
    file = describe_file(entry.path, label, entry.size, entry.modified, entry.below)
    if has_no_format(file):
        with open(entry.path, "rb") as opened:
            file = file._replace(is_parquet=is_parquet(opened.read(5)))
    return file


def has_no_format(file: FileShard) -> bool:
    """In its name. Hive and Trino write Parquet with no suffix."""
    return not (file.is_parquet or file.compression or file.label.lower().endswith(TEXT_SUFFIXES))


def is_parquet(top: bytes) -> bool:
    return top.startswith(b"PAR1\x15")


class _Disk:
    def logs_in(self, folders: Sequence[str]) -> Iterator[tuple[str, logs.Log]]:
        for folder in folders:
            for log in logs.LOGS:
                first_part, _, pattern = log.glob.partition("/")
                if not os.access(f"{folder}/{first_part}", os.F_OK):
                    continue
                import glob

                if not pattern or glob.glob(log.glob, root_dir=folder):
                    yield folder, log

    def committed(self, sink: str) -> set[str]:
        folder = f"{sink}/{logs.SINK.glob}"
        return logs.read_sink_log(folder, os.listdir(folder), self.top)

    def dead_parts(self, folder: str, jobs: Mapping[str, str]) -> set[str]:
        return logs.read_commits(folder, os.listdir(folder), self.top, jobs)

    def top(self, path: str, size: int = -1) -> bytes:
        with open(path, "rb") as file:
            return file.read(size)


def tables_in(folder: str) -> list[list[str]]:
    """The paths of t1 and of t2 in a folder that holds both."""
    if folder == "-":
        raise InputError("standard input is one table; give two, or - - to join it with itself")
    if is_url(folder) or not os.path.isdir(folder):
        problem = "is not a local folder" if is_url(folder) or os.path.exists(folder) else "does not exist"
        raise InputError(
            f"{without_secrets(folder)} {problem}; give two tables, or one folder that holds both"
        )
    try:
        children = sorted(os.listdir(folder), key=natural_order)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    t1, t2 = (
        [os.path.join(folder, name) for name in _names_of_table(table, children, folder)]
        for table in ("t1", "t2")
    )
    for path in t1 + t2:  # the user has not named it, so nothing may ever write to it
        if os.path.exists(path) and stat.S_ISFIFO(os.stat(path).st_mode):
            raise _pipe_error(path)
    return [t1, t2]


def _names_of_table(table: str, children: list[str], folder: str) -> list[str]:
    suffixes = "|".join(map(re.escape, TEXT_SUFFIXES + PARQUET_SUFFIXES))
    compressions = "|".join(map(re.escape, COMPRESSIONS))
    pattern = re.compile(rf"{table}(?P<number>[-_]\d+)?({suffixes})?({compressions})?", re.IGNORECASE)
    numbers = {name: match["number"] for name in children if (match := pattern.fullmatch(name))}
    if not numbers:
        raise InputError(f"{folder} has no {table}.csv, {table}-<n>.csv or {table}/; or give two tables")
    first_of_number: dict[str | None, str] = {}
    for name in sorted(numbers, key=lambda name: numbers[name] is not None):
        if rival := first_of_number.get(None) or first_of_number.get(numbers[name]):
            raise InputError(
                f"{folder} holds {table} in more than one form ({rival}, {name}); give the two tables' paths"
            )
        first_of_number[numbers[name]] = name
    for name in children:  # such as t1-3.csv.xz, without which the table would be a shard short
        start = re.match(rf"{table}([-_]\d+)", name, re.IGNORECASE)
        if not start or name in numbers or None in first_of_number:
            continue
        if start[1] not in first_of_number and names.role_of(name) is Purpose.DATA:
            raise InputError(
                f"{folder} holds {name}, which may or may not be part of {table}; give the two tables' paths"
            )
    return list(numbers)
