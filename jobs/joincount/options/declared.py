"""The options, declared once for the command, the keywords of the API and the config file."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from joincount.options import convert
from joincount.options.convert import ENGINES, STRATEGIES, TYPES
from joincount_udfs.model.datatypes import TABLES, CsvOptions, caseless
from joincount_udfs.model.errors import InputError, quoted


class Options(NamedTuple):
    on: tuple[str, ...] = ()
    per: str | None = None
    select: str | None = None
    by: tuple[str, ...] = ()
    time: str | None = None
    windows: dict[str, str] | None = None  # each one's length, by its name
    closed: str | None = None
    keep: tuple[str, ...] = ()
    output: str | None = None
    overwrite: bool = False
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
    query: str | None = None  # this and the tables are from the config file, for the command
    tables: tuple[str, ...] = ()
    is_command: bool = False  # a table goes to standard output, and a Spark session ends with the count


class Option(NamedTuple):
    convert: Callable[[Any], Any]  # raises ValueError, saying what would do
    metavar: str | None  # None for a switch
    help: str
    repeats: bool = False


GENERAL = {
    "on": Option(
        convert.to_conditions,
        "SQL",
        "the condition, or a key's name; if repeated, all hold (default: t1.a = t2.a and t1.b > t2.b)",
        repeats=True,
    ),
    "per": Option(
        convert.one_of("key", "row"), "key|row", "a table with the matches of each key or row of t1"
    ),
    "select": Option(
        convert.to_select_list,
        "SQL",
        "measures over the matches, as in 'count(*) as n, sum(t2.x) as total'",
        repeats=True,
    ),
    "by": Option(
        convert.to_names,
        "COLUMNS",
        "columns of t1 to group by; for rolling, those that a window's rows share",
        repeats=True,
    ),
    "time": Option(
        convert.to_text,
        "COLUMN",
        "for rolling: the column of times, or of numbers, that the windows run over",
    ),
    "windows": Option(
        convert.to_windows, "LENGTHS", "for rolling: such as 1h,30d or hour=1h,month=1mo", repeats=True
    ),
    "closed": Option(
        convert.one_of("right", "left", "both", "none"),
        "right|left|both|none",
        "for rolling: the ends that a window includes (default: right)",
    ),
    "keep": Option(
        convert.to_some_names,
        "COLUMNS",
        "the columns of t1 in an answer per row (default: all)",
        repeats=True,
    ),
    "output": Option(
        convert.to_text, "FILE", "write the answer to a .csv, .tsv or .parquet file; on Spark, or a folder"
    ),
    "overwrite": Option(
        convert.to_switch, None, "on Spark, replace the output folder once the new one is whole"
    ),
    "engine": Option(convert.to_engine, "|".join(ENGINES), "where it runs (default: local)"),
    "address": Option(
        convert.to_text, "URL", "the Spark master or Connect server, Dask scheduler or Celery broker"
    ),
    "strategy": Option(
        convert.one_of(*STRATEGIES), "|".join(STRATEGIES), "how Spark runs it (default: auto)"
    ),
    "hot_key_rows": Option(
        convert.whole_number(0), "N", "with a hash join, keys with more rows go to the grouped counter"
    ),
    "threads": Option(convert.whole_number(1, 1024), "N", "cores to use (default: all that the process may)"),
    "memory_limit": Option(
        convert.to_size, "SIZE", "such as 512MB; beyond it blocks spill (default: what is free)"
    ),
    "scratch": Option(convert.to_folder, "DIR", "where blocks spill (default: the temporary folder)"),
    "timeout": Option(convert.to_seconds, "SECONDS", "stop after this long, with exit status 124"),
    "stats": Option(convert.to_switch, None, "print time, cores, memory and throughput on stderr"),
    "json": Option(
        convert.to_switch, None, "print one JSON object: the count, rows read and skipped, and phases"
    ),
}
READING = {
    "delimiter": Option(
        convert.mark_among(
            r'[^"\r\n\w\x80-\U0010ffff]', "one ASCII mark, or tab, comma, semicolon, bar or space"
        ),
        "MARK",
        "what separates fields: a character, tab or space",
    ),
    "quote": Option(
        convert.mark_or_none(r"[\"'`~|^]", "a mark such as \" or '"),
        "MARK|none",
        'what encloses a field (default: ")',
    ),
    "escape": Option(
        convert.mark_or_none(r"[!-/:-@[-^`{-~]", "a mark such as \\"),
        "MARK|none",
        "what comes before a quote inside quotes; with --quote none, before a delimiter or a line break",
    ),
    "comment": Option(
        convert.mark_or_none(r"[!#-~]{1,8}", "what starts a comment, such as # or //"),
        "MARK|none",
        "lines that start with this are skipped",
    ),
    "columns": Option(convert.to_columns, "NAMES", "names for the columns, as in chrom,start,end"),
    "header": Option(convert.to_switch, None, "whether the files start with a header"),
    "skip_rows": Option(convert.whole_number(0, 10**6), "N", "lines to skip at the top of each file"),
    "encoding": Option(convert.to_encoding, "NAME", "such as cp1252 or utf-16 (default: utf-8)"),
    "null": Option(convert.to_texts, "TEXT", "a value that means null; may be repeated", repeats=True),
    "type": Option(convert.to_types, "COL=TYPE", f"one of {', '.join(TYPES)}; may be repeated", repeats=True),
    "date_format": Option(convert.to_text, "FORMAT", "as for strptime, such as %d/%m/%Y"),
    "decimal": Option(convert.mark_among("[.,]", "a point or a comma"), "MARK", "the decimal mark"),
    "thousands": Option(
        convert.mark_among("[.,' _\xa0\u202f\u2019]", "one of . , ' _ or space"), "MARK", "the thousands mark"
    ),
}
ALL = GENERAL | READING | {f"{table}_{name}": option for table in TABLES for name, option in READING.items()}
_OF_A_JOB = {  # what the command otherwise takes as its arguments
    "query": Option(convert.to_text, "SQL", "a whole SELECT"),
    "tables": Option(convert.to_tables, "TABLES", "a list of paths; for a query, each under its name"),
}
_OF_OTHER_LIBRARIES = {
    **dict.fromkeys(
        ("t1", "t2", "table"), 'a config file names its tables as in tables = ["a.csv", "b.csv"]'
    ),
    "center": "a window of rolling ends at its row. For one round it, call aggregate with per='row' and a "
    "condition such as t2.ts between t1.ts - interval 1 hour and t1.ts + interval 1 hour",
    **dict.fromkeys(("min_periods", "min_samples"), "select count(*) too, and drop the rows with too few"),
    **dict.fromkeys(("group_by", "partition_by"), "did you mean by?"),
    **dict.fromkeys(("period", "window_size"), "did you mean windows?"),
    **dict.fromkeys(("sep", "separator"), "did you mean delimiter?"),
}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_options(keywords: Mapping[str, Any]) -> Options:
    given = {name: value for name, value in keywords.items() if value is not None}
    values = _converted(_config(given.pop("config")), ALL | _OF_A_JOB) if "config" in given else {}
    for name in READING.keys() & given.keys():  # a flag for both tables wins over the file's for one
        values = {key: value for key, value in values.items() if key not in (f"t1_{name}", f"t2_{name}")}
    values |= _converted(given, ALL)
    csv, types = [], []
    for table in TABLES:
        reading = {name: values.get(f"{table}_{name}", values.get(name)) for name in CsvOptions._fields}
        if "null" in values:  # one table's spellings add to those of both
            reading["null"] = values["null"] + values.get(f"{table}_null", ())
        csv.append(CsvOptions(**{name: value for name, value in reading.items() if value is not None}))
        if csv[-1].decimal and csv[-1].decimal == csv[-1].thousands:
            raise InputError("--decimal and --thousands must be different marks")
        quote = '"' if csv[-1].quote is None else csv[-1].quote
        if csv[-1].delimiter and csv[-1].delimiter in (quote, csv[-1].escape, csv[-1].comment):
            raise InputError("--delimiter must differ from the marks of --quote, --escape and --comment")
        types.append(_types_of(table, values))
    general = {name: value for name, value in values.items() if name in GENERAL | _OF_A_JOB}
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


def with_aliases(options: Options, aliases: Sequence[str]) -> Options:
    """In a query of `orders o`, a type for o.day is one for t1.day."""
    types: list[dict[str, str]] = [{}, {}]
    for table, declared in enumerate(options.types):
        for column, name in declared.items():
            prefix, dot, rest = caseless(column).partition(".")
            if not (prefix and dot and prefix in aliases):
                types[table].setdefault(column, name)
            elif prefix == aliases[table]:
                types[table][rest] = name
    return options._replace(types=tuple(types))


def _one_type_each(declared: list[tuple[str, str]]) -> dict[str, str]:
    seen: dict[str, str] = {}
    for column, name in declared:
        earlier = seen.setdefault(caseless(column), name)
        if earlier != name:
            raise InputError(f"--type gives {quoted(column)} two types, {earlier} and {name}; keep one")
    return dict(declared)


def _converted(given: Mapping[str, Any], known: Mapping[str, Option]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if name not in known:
            raise InputError(f"there is no option {quoted(name)}{_hint(name, known)}")
        try:
            values[name] = known[name].convert(value)
        except ValueError as wanted:
            shown = value[0] if isinstance(value, list) and len(value) == 1 and known[name].repeats else value
            raise InputError(f"{flag(name)} takes {wanted}, not {quoted(shown)}") from None
    return values


def _hint(unknown: str, known: Mapping[str, Option]) -> str:
    import difflib

    if unknown in _OF_OTHER_LIBRARIES:
        return f"; {_OF_OTHER_LIBRARIES[unknown]}"
    return "".join(f"; did you mean {close}?" for close in difflib.get_close_matches(unknown, known, 1, 0.75))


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
