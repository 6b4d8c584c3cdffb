"""Which of the files in a table's folder are data, and which are marks and notes left beside it."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from fnmatch import fnmatchcase

from joincount_udfs.model.units import COMPRESSIONS

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".psv", ".dat", ".tbl")
PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
DATA_SUFFIXES = tuple(suffix for suffix in TEXT_SUFFIXES + PARQUET_SUFFIXES if suffix != ".txt")
TOP_BYTES = 4 << 10  # enough of a file to tell prose from a table

_LITTER = re.compile(r".*\.(md|md5|sha\d+|crc)|thumbs\.db|desktop\.ini|~\$.*|.*\$folder\$")
_COPY_SUFFIXES = (*COMPRESSIONS, "~", ".bak", ".orig", ".old", ".tmp", ".part", ".crdownload")
_NOTE_NAME = re.compile(r"(readme|license|licence|changelog)(\..*)?")
_WRITERS_MARK = re.compile(r"(?i)_+(success|(common_)?metadata|started|committed|manifest)")
_WORDS_IN_A_CELL = 3  # lines that are all this short may be a column of names
_DOCUMENT_SUFFIXES: tuple[str, ...] = (
    ".rst",
    ".markdown",
    ".adoc",
    ".html",
    ".htm",
    ".pdf",
    ".rtf",
    ".doc",
    ".docx",
    ".odt",
)
_DOCUMENT_SUFFIXES += (".json", ".xml", ".yaml", ".yml", ".toml", ".ipynb", ".py", ".sql", ".png")


class Purpose(Enum):
    DATA = "data"
    OTHER = "other"  # passed over
    NOTE_IF_PROSE = "note if prose"  # such as LICENSE or changelog.txt
    DATA_UNLESS_MANIFEST = "data unless manifest"  # Redshift writes <prefix>manifest beside its parts
    UNCLEAR = "unclear"  # such as _2024.csv, which Spark hides and other tools read


def format_suffix(name: str) -> str:
    """In lower case, and under any compression: `.csv` for `X.CSV.gz`."""
    stem, suffix = os.path.splitext(name.lower())
    return os.path.splitext(stem)[1] if suffix in COMPRESSIONS else suffix


def original_of(path: str) -> str:
    """The same for `x.csv`, `x.csv.gz`, `x.zip` and `x.csv.bak`."""
    while path.lower().endswith(_COPY_SUFFIXES):
        path = path.removesuffix("~") if path.endswith("~") else path.rpartition(".")[0]
    return path.removesuffix(".csv")


def is_hidden(name: str, globs: Sequence[str] = ()) -> bool:
    """Hadoop's rule for files and folders alike, unless one of the glob's parts asks for the name."""
    is_marked = name.startswith(".") or (name.startswith("_") and "=" not in name)
    return is_marked and not _is_asked_for(name, name[0], globs)


def _is_asked_for(name: str, mark: str, globs: Sequence[str]) -> bool:
    """Whether a part of the glob spells out the mark that would hide the name, as `_*.csv` does."""
    return any(part.lower().startswith(mark) and fnmatchcase(name, part) for part in globs)


def role_of(below: str, globs: Sequence[str] = ()) -> Purpose:
    """`below` is a file's path under the table's folder; `globs` are the parts of the glob that found it."""
    *folders, name = below.split("/")
    if any(is_hidden(folder, globs) for folder in folders):
        return Purpose.OTHER
    if name in globs:
        return Purpose.DATA
    if _LITTER.fullmatch(name.lower()):
        return Purpose.OTHER
    if is_hidden(name, globs):
        return _role_of_hidden(name)
    if name.lower().endswith("manifest"):
        return Purpose.DATA_UNLESS_MANIFEST
    note = _NOTE_NAME.fullmatch(name.lower())
    if not note or format_suffix(name) in DATA_SUFFIXES:
        return Purpose.DATA
    if format_suffix(name) in _DOCUMENT_SUFFIXES:
        return Purpose.OTHER
    if _is_asked_for(name, note[1], globs):
        return Purpose.DATA
    return Purpose.NOTE_IF_PROSE


def _role_of_hidden(name: str) -> Purpose:
    if name.startswith("_") and format_suffix(name) in DATA_SUFFIXES:
        return Purpose.UNCLEAR
    if name.startswith(".") or _WRITERS_MARK.match(name) or format_suffix(name) in _DOCUMENT_SUFFIXES:
        return Purpose.OTHER
    return Purpose.NOTE_IF_PROSE


def is_manifest(top: bytes) -> bool:
    return bool(re.match(rb'\s*\{\s*"(entries|schema|meta|author)"\s*:', top))


def is_prose(top: bytes) -> bool:
    """Whether the top of a file is text, and does not fall into columns."""
    import csv

    is_wide = top.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = top.decode("utf-16" if is_wide else "utf-8", errors="replace")
    if re.search(r"[\x00-\x08]", text) or top.startswith((b"PAR1", b"BZh")):
        return False
    lines = [line.strip() for line in text.splitlines() if any(map(str.isalnum, line))]
    if len(lines) < 2:  # a table of one line has separators, and a sentence has spaces
        return not any(re.search("[,;|\t]", line) and " " not in line for line in lines)
    words = [line.split() for line in lines]
    if all(len(row) <= _WORDS_IN_A_CELL for row in words) or (
        len(words) > 3 and len(set(map(len, words))) == 1
    ):
        return False
    has_figures = all(any(word[-1].isdigit() for word in row) for row in words[1:-1] or words[1:])
    if has_figures and _are_columns(words):
        return False
    return not any(_are_columns(list(csv.reader(lines, delimiter=mark))) for mark in ",;|\t")


def _are_columns(rows: list[list[str]]) -> bool:
    """Most rows have one width, which leaves room for a title and for a last row that is cut short."""
    width, times = Counter(map(len, rows)).most_common(1)[0]
    return width > 1 and times > 1 and times >= 2 * len(rows) / 3
