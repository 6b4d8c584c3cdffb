"""Turns what was typed or passed for an option into its value, or raises ValueError with what would do."""

import codecs
import math
import os
import re
from collections.abc import Callable, Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

from joincount_udfs.model.datatypes import caseless

ENGINES = ("local", "spark", "dask", "celery")
STRATEGIES = ("auto", "rank", "broadcast", "shuffle-hash", "grouped")
TYPES = ("text", "integer", "decimal", "double", "boolean", "date", "timestamp", "time")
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
    "backslash": "\\",
    **dict.fromkeys(("ctrl-a", "^A", "\\x01", "\\001", "\\u0001"), "\x01"),
}
MIN_MEMORY = 200_000_000


def _expect(holds: object, wanted: str) -> None:
    if not holds:
        raise ValueError(wanted)


def to_text(value: Any) -> str:
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    _expect(isinstance(value, str) and not re.search("[\0\ud800-\udfff]", value), "text")
    return str(value)


def one_of(*choices: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        _expect(isinstance(value, str) and value.lower() in choices, f"one of {', '.join(choices)}")
        return str(value.lower())

    return convert


def whole_number(least: int, most: int = 10**18) -> Callable[[Any], int]:
    def convert(value: Any) -> int:
        digits = re.fullmatch(r"\d{1,19}", str(value).replace("_", ""))
        _expect(digits and least <= int(digits[0]) <= most, f"a whole number from {least} to {most:,}")
        return int(value)

    return convert


def to_switch(value: Any) -> bool:
    _expect(isinstance(value, bool), "true or false")
    return bool(value)


def to_seconds(value: Any) -> float:
    _expect(
        re.fullmatch(r"\d*\.?\d+(e[+-]?\d+)?", str(value)) and float(value) > 0, "a number of seconds above 0"
    )
    return min(float(value), 1e9)


def to_size(value: Any) -> int:
    match = re.fullmatch(r"(\d{1,19}(?:\.\d+)?) *(?:([kmgt])(i?))?b?", str(value).strip().lower())
    size = 0.0
    if match:
        number, prefix, binary = match.groups()
        power = " kmgt".index(prefix or " ")
        size = float(number) * (1024 if binary else 1000) ** power
    _expect(size >= MIN_MEMORY, f"a size of {MIN_MEMORY // 10**6}MB or more, such as 512MB or 4GiB")
    return int(size)


def to_folder(value: Any) -> str:
    folder = os.path.abspath(os.path.expanduser(to_text(value)))
    _expect(os.path.isdir(folder) and os.access(folder, os.W_OK), "a folder that exists and can be written")
    return folder


def mark_among(allowed: str, wanted: str) -> Callable[[Any], str]:
    def convert(value: Any) -> str:
        mark = _MARK_NAMES.get(to_text(value), value)
        _expect(re.fullmatch(allowed, mark), wanted)
        return str(mark)

    return convert


def mark_or_none(allowed: str, wanted: str) -> Callable[[Any], str]:
    """`none` gives an empty mark."""
    convert = mark_among(allowed, f"{wanted}, or none")
    return lambda value: "" if to_text(value).lower() in ("none", "") else convert(value)


def to_columns(value: Any) -> tuple[str, ...]:
    names = to_names(value)
    _expect(len(set(map(caseless, names))) == len(names) > 0, "names that differ, as in chrom,start,end")
    return names


def to_encoding(value: Any) -> str:
    try:
        "".encode(to_text(value))  # Python also has codecs that are not for text, such as hex
        b"\0\0\0\0".decode(value).encode()
    except (LookupError, UnicodeError):
        raise ValueError("an encoding such as utf-8, utf-16 or cp1252") from None
    return codecs.lookup(value).name.removesuffix("-sig")


def to_texts(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple | set) else [value]
    return tuple(to_text(str(item) if isinstance(item, int | float) else item).strip() for item in items)


def to_conditions(value: Any) -> tuple[str, ...]:
    _expect(_listed(value), "a condition")
    return tuple(dict.fromkeys(map(to_text, _listed(value))))


def to_some_names(value: Any) -> tuple[str, ...]:
    _expect(_listed(value), "the names of one or more columns")
    return to_names(value)


def to_tables(value: Any) -> tuple[str, ...]:
    """As the command takes them: paths, or NAME=PATH."""
    if isinstance(value, Mapping):
        return tuple(f"{name}={to_text(path)}" for name, path in value.items())
    return tuple(map(to_text, _listed(value)))


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def to_select_list(value: Any) -> str:
    _expect(_listed(value), "a list of measures")
    return "\n, ".join(map(to_text, _listed(value)))  # a comment runs to the end of its line


def to_names(value: Any) -> tuple[str, ...]:
    """Each item of a list is one name. One text is parted at its commas, outside quotes and brackets."""
    texts = [to_text(str(item) if isinstance(item, int) else item) for item in _listed(value)]
    _expect(not any(set(text) & set("\r\n") for text in texts), "names of columns on one line")
    names = [_unquoted(name.strip()) for name in (parted(value) if isinstance(value, str) else texts)]
    _expect(all(names), "names of columns, as in carrier,month")
    return tuple(names)


def parted(text: str) -> list[str]:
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


def to_windows(value: Any) -> dict[str, str]:
    if isinstance(value, Mapping):
        named = [(str(name), _length(length)) for name, length in value.items()]
    else:
        texts = [text.strip() for item in _listed(value) for text in _length(item).split(",")]
        named = [(text.partition("=")[0].strip(), text.rpartition("=")[2].strip()) for text in texts]
    _expect(named and all(name for name, _ in named), "lengths such as 1h,30d or hour=1h,month=1mo")
    _expect(len(dict(named)) == len(named), "windows that each have a name of their own")
    return dict(named)


def _length(value: Any) -> str:
    """A number without an exponent, or a timedelta in the way that Polars would spell it."""
    if isinstance(value, float) and math.isfinite(value):
        return format(Decimal(str(value)), "f")
    if not isinstance(value, timedelta):
        return str(value)
    hours, seconds = divmod(value.seconds, 3600)
    amounts = {"d": value.days, "h": hours, "m": seconds // 60, "s": seconds % 60, "us": value.microseconds}
    amounts["ns"] = getattr(value, "nanoseconds", 0)  # pandas' has these too
    return "".join(f"{amount}{unit}" for unit, amount in amounts.items() if amount) or "0"


def to_types(value: Any) -> list[tuple[str, str]]:
    """Columns and their types, as given: `options` settles which table each is for."""
    if isinstance(value, Mapping):
        value = [f"{column}={name}" for column, name in value.items()]
    else:
        value = to_texts(value)
    types = []
    for text in value:
        column, _, name = text.rpartition("=")
        name = _TYPE_ALIASES.get(name.lower(), name.lower())
        _expect(column and name in TYPES, f"COLUMN=TYPE, of {', '.join(TYPES)}")
        types.append((column, "time of day" if name == "time" else name))
    return types


def to_engine(value: Any) -> Any:
    return one_of(*ENGINES)(value) if isinstance(value, str) else value
