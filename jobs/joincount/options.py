"""The options, declared once for the command, the keywords of the API and the config file."""

import codecs
import os
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

from joincount_udfs.model.datatypes import TABLES, CsvOptions, fold
from joincount_udfs.model.errors import InputError, quoted

ENGINES = ("local", "spark", "dask", "celery")
STRATEGIES = ("auto", "rank", "broadcast", "shuffle-hash", "grouped")
TYPES = ("text", "integer", "decimal", "double", "boolean", "date", "timestamp")
_TYPE_ALIASES = {"string": "text", "str": "text", "varchar": "text", "int": "integer", "bigint": "integer"}
_TYPE_ALIASES |= {"long": "integer", "float": "double", "bool": "boolean", "datetime": "timestamp"}
_MARK_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "comma": ",",
    "semicolon": ";",
    "bar": "|",
    "pipe": "|",
    "space": " ",
}
MIN_MEMORY = 200_000_000


class Options(NamedTuple):
    on: str | None = None
    per: str | None = None
    select: str | None = None
    by: tuple[str, ...] = ()
    time: str | None = None
    windows: dict[str, str] | None = None  # each one's length, by its name
    closed: str | None = None
    output: str | None = None
    engine: Any = None
    address: str | None = None
    strategy: str = "auto"
    hot_key_rows: int | None = None
    threads: int | None = None
    memory_limit: int | None = None
    scratch: str | None = None
    timeout: float | None = None
    stats: bool = False
    json: bool = False
    csv: tuple[CsvOptions, ...] = (CsvOptions(), CsvOptions())
    types: tuple[dict[str, str], ...] = ({}, {})
    is_command: bool = False  # a table goes to standard output, and a Spark session ends with the count


class Option(NamedTuple):
    convert: Callable[[Any], Any]  # raises ValueError, saying what would do
    metavar: str | None  # None for a switch
    help: str
    repeats: bool = False


def _expect(holds: object, wanted: str) -> None:
    if not holds:
        raise ValueError(wanted)


def _text(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    _expect(isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value), "text")
    return str(value)


def _one_of(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        _expect(isinstance(value, str) and value.lower() in choices, f"one of {', '.join(choices)}")
        return str(value.lower())

    return convert


def _whole(least: int, most: int = 10**18) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        digits = re.fullmatch(r"\d{1,19}", str(value).replace("_", ""))
        _expect(digits and least <= int(digits[0]) <= most, f"a whole number from {least} to {most:,}")
        return int(value)

    return convert


def _switch(value: Any) -> bool:
    _expect(isinstance(value, bool), "true or false")
    return bool(value)


def _seconds(value: Any) -> float:
    _expect(
        re.fullmatch(r"\d*\.?\d+(e[+-]?\d+)?", str(value)) and float(value) > 0, "a number of seconds above 0"
    )
    return min(float(value), 1e9)


def _size(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,19}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(value).strip().lower())
    size = 0.0
    if match:
        number, prefix, binary = match.groups()
        power = " kmgt".index(prefix or " ")
        size = float(number) * (1024 if binary else 1000) ** power
    _expect(size >= MIN_MEMORY, f"a size of {MIN_MEMORY // 10**6}MB or more, such as 512MB or 4GiB")
    return int(size)


def _folder(value: Any) -> str:
    folder = os.path.abspath(os.path.expanduser(_text(value)))
    _expect(os.path.isdir(folder) and os.access(folder, os.W_OK), "a folder that exists and can be written")
    return folder


def _mark(allowed: str, wanted: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        mark = _MARK_NAMES.get(_text(value), value)
        _expect(re.fullmatch(allowed, mark), wanted)
        return str(mark)

    return convert


def _encoding(value: Any) -> str:
    try:
        "".encode(_text(value))  # Python also has codecs that are not for text, such as hex
        b"\0\0\0\0".decode(value).encode()
    except (LookupError, UnicodeError):
        raise ValueError("an encoding such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def _texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple | set) else [value]
    return tuple(_text(str(item) if isinstance(item, int | float) else item).strip() for item in items)


def _conditions(value: Any) -> str:
    """Several conditions must all hold."""
    if not isinstance(value, list | tuple):
        return _text(value)
    conditions = list(dict.fromkeys(map(_text, value)))
    _expect(conditions, "a condition")
    if len(conditions) == 1:
        return conditions[0]
    # A comment runs to the end of its line.
    return " and ".join(f"({text}\n)" if "--" in text else f"({text})" for text in conditions)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _select_list(value: Any) -> str:
    _expect(_listed(value), "a list of measures")
    return "\n, ".join(map(_text, _listed(value)))  # a comment runs to the end of its line


def _names(value: Any) -> tuple[str, ...]:
    """Commas part the names in one text, except in "double quotes" and inside an expression's brackets."""
    texts = [_text(str(item) if isinstance(item, int) else item) for item in _listed(value)]
    _expect(not any(set(text) & set("\r\n") for text in texts), "names of columns on one line")
    names = [_unquoted(part.strip()) for text in texts for part in _parted(text)]
    _expect(all(names), "names of columns, as in carrier,month")
    return tuple(names)


def _parted(text: str) -> list[str]:
    parts, depth = [""], 0
    for piece in re.findall(r"""(?:"[^"]*")|(?<!\w)'[^']*'|.""", text):
        depth = max(depth + (piece == "(") - (piece == ")"), 0)
        if piece == "," and not depth:
            parts.append("")
        else:
            parts[-1] += piece
    return text.split(",") if depth else parts  # a bracket that never closes is part of a name


def _unquoted(name: str) -> str:
    return name[1:-1].replace('""', '"').strip() if re.fullmatch(r'(?:"[^"]*")+', name) else name


def _windows(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        named = [(str(name), _length(length)) for name, length in value.items()]
    else:
        texts = [text.strip() for item in _listed(value) for text in _length(item).split(",")]
        named = [(text.partition("=")[0].strip(), text.rpartition("=")[2].strip()) for text in texts]
    _expect(named and all(name for name, _ in named), "lengths such as 1h,30d or hour=1h,month=1mo")
    _expect(len(dict(named)) == len(named), "windows that each have a name of their own")
    return dict(named)


def _length(value: Any) -> str:
    """A timedelta in the way that Polars would spell it."""
    if not isinstance(value, timedelta):
        return str(value)
    hours, seconds = divmod(value.seconds, 3600)
    amounts = {"d": value.days, "h": hours, "m": seconds // 60, "s": seconds % 60, "us": value.microseconds}
    amounts["ns"] = getattr(value, "nanoseconds", 0)  # pandas' has these too
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount) or "0"


def _types(value: Any) -> list[tuple[str, str]]:
    """Columns and their types, as given: `_types_of` settles which table each is for."""
    if isinstance(value, Mapping):
        value = [f"{column}={name}" for column, name in value.items()]
    else:
        value = _texts(value)
    types = []
    for text in value:
        column, _, name = text.rpartition("=")
        name = _TYPE_ALIASES.get(name.lower(), name.lower())
        _expect(column and name in TYPES, f"COLUMN=TYPE, of {', '.join(TYPES)}")
        types.append((column, name))
    return types


def _engine(value: Any) -> Any:
    return _one_of(*ENGINES)(value) if isinstance(value, str) else value


GENERAL = {
    "on": Option(
        _conditions,
        "SQL",
        "the join condition; if repeated, all must hold (default: t1.a = t2.a and t1.b > t2.b)",
        repeats=True,
    ),
    "per": Option(_one_of("key", "row"), "key|row", "a table with the matches of each key or row of t1"),
    "select": Option(
        _select_list,
        "SQL",
        "measures over the matches, as in 'count(*) as n, sum(t2.x) as total'",
        repeats=True,
    ),
    "by": Option(
        _names,
        "COLUMNS",
        "columns of t1 to group by; for rolling, those that a window's rows share",
        repeats=True,
    ),
    "time": Option(
        _text, "COLUMN", "for rolling: the column of times, or of numbers, that the windows run over"
    ),
    "windows": Option(_windows, "LENGTHS", "for rolling: such as 1h,30d or hour=1h,month=1mo", repeats=True),
    "closed": Option(
        _one_of("right", "left", "both", "none"),
        "right|left|both|none",
        "for rolling: the ends that a window includes (default: right)",
    ),
    "output": Option(
        _text, "FILE", "write the answer to a .csv, .tsv or .parquet file; on Spark, or a folder"
    ),
    "engine": Option(_engine, "|".join(ENGINES), "where it runs (default: local)"),
    "address": Option(_text, "URL", "the Spark master or Connect server, Dask scheduler or Celery broker"),
    "strategy": Option(_one_of(*STRATEGIES), "|".join(STRATEGIES), "how Spark runs it (default: auto)"),
    "hot_key_rows": Option(_whole(0), "N", "with a hash join, keys with more rows go to the grouped counter"),
    "threads": Option(_whole(1, 1024), "N", "cores to use (default: all that the process may)"),
    "memory_limit": Option(_size, "SIZE", "such as 512MB; beyond it blocks spill (default: what is free)"),
    "scratch": Option(_folder, "DIR", "where blocks spill (default: the temporary folder)"),
    "timeout": Option(_seconds, "SECONDS", "stop after this long, with exit status 124"),
    "stats": Option(_switch, None, "print time, cores, memory and throughput on stderr"),
    "json": Option(_switch, None, "print one JSON object: the count, rows read and skipped, and phases"),
}
READING = {
    "delimiter": Option(
        _mark(r'[^"\r\n\w\x80-\U0010ffff]', "one ASCII mark, or tab, comma, semicolon, bar or space"),
        "MARK",
        "what separates fields: a character, tab or space",
    ),
    "header": Option(_switch, None, "whether the files start with a header"),
    "skip_rows": Option(_whole(0, 10**6), "N", "lines to skip at the top of each file"),
    "encoding": Option(_encoding, "NAME", "such as cp1252 or utf-16 (default: utf-8)"),
    "null": Option(_texts, "TEXT", "a value that means null; may be repeated", repeats=True),
    "type": Option(_types, "COL=TYPE", f"one of {', '.join(TYPES)}; may be repeated", repeats=True),
    "date_format": Option(_text, "FORMAT", "as for strptime, such as %d/%m/%Y"),
    "decimal": Option(_mark("[.,]", "a point or a comma"), "MARK", "the decimal mark"),
    "thousands": Option(
        _mark("[.,' _\xa0\u202f\u2019]", "one of . , ' _ or space"), "MARK", "the thousands mark"
    ),
}
ALL = GENERAL | READING | {f"{table}_{name}": option for table in TABLES for name, option in READING.items()}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_options(keywords: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in keywords.items() if value is not None}
    values = _converted(_config(given.pop("config"))) if "config" in given else {}
    for name in READING.keys() & given.keys():  # a flag for both tables wins over the file's for one
        values = {key: value for key, value in values.items() if key not in (f"t1_{name}", f"t2_{name}")}
    values |= _converted(given)
    csv, types = [], []
    for table in TABLES:
        reading = {name: values.get(f"{table}_{name}", values.get(name)) for name in CsvOptions._fields}
        if "null" in values:  # one table's spellings add to those of both
            reading["null"] = values["null"] + values.get(f"{table}_null", ())
        csv.append(CsvOptions(**{name: value for name, value in reading.items() if value is not None}))
        if csv[-1].decimal and csv[-1].decimal == csv[-1].thousands:
            raise InputError("--decimal and --thousands must be different marks")
        types.append(_types_of(table, values))
    general = {name: value for name, value in values.items() if name in GENERAL}
    return Options(**general, csv=tuple(csv), types=tuple(types))


def _types_of(table: str, values: Mapping[str, Any]) -> dict[str, str]:
    """A type for one table's column wins over a type for that column in both."""
    shared, own = [], []
    for option in ("type", f"{table}_type"):
        for column, name in values.get(option, ()):
            prefix, dot, rest = column.partition(".")
            owner = prefix.lower() if dot and prefix.lower() in TABLES else None
            if owner == table:
                own.append((rest, name))
            elif option == "type":
                if not owner:
                    shared.append((column, name))
            elif owner:
                raise InputError(f"{flag(option)} names {quoted(column)}, of the other table; use --type")
            else:
                own.append((column, name))
    return _one_type_each(shared) | _one_type_each(own)


def _one_type_each(declared: list[tuple[str, str]]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for column, name in declared:
        earlier = seen.setdefault(fold(column), name)
        if earlier != name:
            raise InputError(f"--type gives {quoted(column)} two types, {earlier} and {name}; keep one")
    return dict(declared)


def _converted(given: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in ALL:
            import difflib

            hint = "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(name, ALL, 1))
            raise InputError(f"there is no option {quoted(name)}{hint}")
        try:
            values[name] = ALL[name].convert(value)
        except ValueError as wanted:
            raise InputError(f"{flag(name)} takes {wanted}, not {quoted(value)}") from None
    return values


def _config(path: Any) -> dict[str, Any]:
    import tomllib

    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as file:
            written = tomllib.loads(file.read())
    except (OSError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"--config {path}: {getattr(error, 'strerror', None) or error}") from None
    values: dict[str, Any] = {}
    for spelling, value in written.items():
        if values.setdefault(spelling.replace("-", "_"), value) is not value:
            raise InputError(f"--config {path} gives {quoted(spelling)} twice, with - and with _; keep one")
    return values
