"""Which files a table is made of."""

import os
import re
import stat
from collections.abc import Iterable, Iterator
from urllib.parse import unquote, urlsplit

from joincount_udfs.model.errors import InputError
from joincount_udfs.model.units import COMPRESSIONS, FileShard

_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".tbl", "")
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_FOREIGN_SUFFIXES = {".xlsx", ".xls", ".ods", ".json", ".jsonl", ".orc", ".avro", ".feather", ".arrow"}
_FOREIGN_SUFFIXES |= {".xz", ".lz4", ".snappy", ".deflate", ".7z", ".tar", ".tgz"}
_NOTES = re.compile(
    r"(readme|license|licence|changelog)(\..*)?|.*\.(md|md5|sha\d+|crc)|thumbs\.db|desktop\.ini|~\$.*"
)
TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def is_url(path: str) -> bool:
    return bool(re.match(r"[a-zA-Z][\w+.-]+:/", path)) and not os.path.exists(path)


def without_secrets(url: str) -> str:
    return re.sub(r"(?<=://).*@", "", re.sub(r"\?[^@]*$|\?.*=.*", "", url)) if is_url(url) else url


def describe_file(path: str, label: str, size: int, modified: int | None, below: str = "") -> FileShard:
    """`below` is the part of the path under the table's folder."""
    stem, suffix = os.path.splitext(label.lower())
    compression = COMPRESSIONS.get(suffix)
    suffix = os.path.splitext(stem)[1] if compression else suffix
    if suffix in _FOREIGN_SUFFIXES or (compression and suffix in _PARQUET_SUFFIXES):
        raise InputError(f"{label}: only Parquet and CSV (plain, .gz, .zst, .bz2 or .zip) can be read")
    pairs = (folder.partition("=") for folder in below.split("/")[:-1] if "=" in folder[1:])
    folders = tuple(
        (unquote(k), "" if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v)) for k, _, v in pairs
    )
    return FileShard(path, label, size, modified, 0, None, suffix in _PARQUET_SUFFIXES, compression, folders)


def is_hidden(name: str) -> bool:
    is_marked = name[:1] == "." or (name[:1] == "_" and "=" not in name) or name.endswith("$folder$")
    return is_marked or bool(_NOTES.fullmatch(name.lower()))


def refuse_versioned(folder: str, names: Iterable[str]) -> None:
    for name in names:
        if (
            form := "Iceberg"
            if name.endswith((".metadata.json", ".metadata.json.gz"))
            else TABLE_LOGS.get(name)
        ):
            raise InputError(
                f"{folder} is a table of {form}'s, whose files include deleted rows and old versions; "
                "pass spark.read.table(...) to joincount.count instead"
            )


def natural_order(text: str) -> list[str | int]:
    """t1-2.csv comes before t1-10.csv."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]{1,30})", text))]


def checked(files: list[FileShard], where: str) -> list[FileShard]:
    if not files:
        raise InputError(f"{where} holds no data files")
    if len({file.is_parquet for file in files if file.size}) > 1:
        csv, parquet = (
            next(f.label for f in files if f.size and f.is_parquet == wanted) for wanted in (0, 1)
        )
        raise InputError(f"{where} holds both CSV ({csv}) and Parquet ({parquet}); name one kind with a glob")
    return files


def glob_root(path: str) -> str:
    """The folders above the first wildcard; the whole path if it has none."""
    return re.split(r"[^/]*[*?[]", path)[0]


def list_local(path: str) -> list[FileShard]:
    path = unquote(urlsplit(path).path) if path.startswith("file:/") else path
    path = path if os.path.lexists(path) else os.path.expanduser(path)
    try:
        if os.path.lexists(path) or not re.search(r"[*?[]", path):
            return checked(list(_under(path, path.rstrip("/") + "/", set())), path)
        import glob

        root = glob_root(path)
        matches = [
            m for m in glob.glob(path, recursive=True) if not any(map(is_hidden, m[len(root) :].split("/")))
        ]
        if not matches:
            raise InputError(f"{path} matches no file")
        found = {
            file.path: file
            for match in sorted(matches, key=natural_order)
            for file in _under(match, root, set())
        }
        return checked(list(found.values()), path)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror}") from None
    except ValueError:
        raise InputError(f"{path!r} is not a path") from None


def _under(path: str, root: str, ancestors: set[tuple[int, int]]) -> Iterator[FileShard]:
    status = os.stat(path)
    if not stat.S_ISDIR(status.st_mode):
        yield _local_file(path, os.path.abspath(path), status, root)
        return
    if (status.st_dev, status.st_ino) in ancestors:
        raise InputError(f"{path} is a link to a folder that holds it")
    names, absolute = os.listdir(path), os.path.abspath(path)
    refuse_versioned(
        path, names + (os.listdir(f"{path}/metadata") if os.path.isdir(f"{path}/metadata") else [])
    )
    if not ancestors:
        _refuse_part_of_versioned(absolute)
    prefix = os.path.join(path, "")
    for name in sorted((name for name in names if not is_hidden(name)), key=natural_order):
        child = os.stat(prefix + name)
        if stat.S_ISDIR(child.st_mode):
            yield from _under(prefix + name, root, ancestors | {(status.st_dev, status.st_ino)})
        else:
            yield _local_file(prefix + name, f"{absolute}/{name}", child, root)


def _refuse_part_of_versioned(folder: str) -> None:
    while "=" in os.path.basename(folder):
        folder = os.path.dirname(folder)
    refuse_versioned(folder, (name for name in TABLE_LOGS if os.path.exists(os.path.join(folder, name))))
    if os.path.basename(folder) == "data" and os.path.isdir(
        metadata := f"{os.path.dirname(folder)}/metadata"
    ):
        refuse_versioned(os.path.dirname(folder), os.listdir(metadata))


def _local_file(label: str, path: str, status: os.stat_result, root: str) -> FileShard:
    if not stat.S_ISREG(status.st_mode):
        raise InputError(
            f"{label} is a pipe or a device; joincount reads its input twice, so save it to a file"
        )
    file = describe_file(path, label, status.st_size, status.st_mtime_ns, label[len(root) :])
    if not file.is_parquet and not file.compression and not label.lower().endswith(_TEXT_SUFFIXES[:-1]):
        with open(path, "rb") as opened:  # Hive and Trino write Parquet with no suffix
            file = file._replace(is_parquet=opened.read(5) == b"PAR1\x15")
    if file.is_parquet and os.path.dirname(label) != root.rstrip("/"):
        _refuse_part_of_versioned(os.path.dirname(path))
    return file


def tables_in(folder: str) -> list[list[str]]:
    """The paths of t1 and of t2 in a folder that holds both."""
    if is_url(folder) or not os.path.isdir(folder):
        problem = "is not a local folder" if is_url(folder) or os.path.exists(folder) else "does not exist"
        raise InputError(
            f"{without_secrets(folder)} {problem}; give two tables, or one folder that holds both"
        )
    try:
        names = sorted((name for name in os.listdir(folder) if not is_hidden(name)), key=natural_order)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    suffixes = "|".join(re.escape(suffix) for suffix in _TEXT_SUFFIXES + _PARQUET_SUFFIXES)
    tables = []
    for table in ("t1", "t2"):
        pattern = rf"{table}([-_]\d+)?({suffixes})({'|'.join(map(re.escape, COMPRESSIONS))})?"
        found = [match for name in names if (match := re.fullmatch(pattern, name, re.IGNORECASE))]
        if not found:
            raise InputError(f"{folder} has no {table}.csv, {table}-<n>.csv or {table}/; or give two tables")
        numbers = [match[1] for match in found]
        if len(found) > 1 and (None in numbers or len(set(numbers)) < len(numbers)):
            shown = ", ".join(
                match[0]
                for match in sorted(found, key=lambda m: (m[1] is not None, -numbers.count(m[1])))[:2]
            )
            raise InputError(
                f"{folder} holds {table} in more than one form ({shown}); give the two tables' paths"
            )
        tables.append([os.path.join(folder, match[0]) for match in found])
    return tables
