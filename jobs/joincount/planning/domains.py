"""The one type in which a group of columns is compared, by SQL's rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa

from joincount.planning.csv_types import choose_reading, kind_of_reading
from joincount.query.condition import Constant
from joincount_udfs.encode.text import UUID_PATTERN
from joincount_udfs.encode.values import places_of
from joincount_udfs.model.datatypes import CsvOptions, Domain, DomainKind, Family, Kind, Offset, Width
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import cells
from joincount_udfs.read.text import tidied

_CLASSES = dict.fromkeys((Family.INTEGER, Family.DECIMAL, Family.DOUBLE, Family.FLOAT), "number")
_CLASSES |= dict.fromkeys(cells.TIME_FAMILIES, "time") | {Family.BINARY: "text", Family.UUID: "text"}


class Member(NamedTuple):
    name: str  # for messages
    kind: Kind
    offset: Offset | None = None
    csv_column: str | None = None
    doubtful_words: tuple[str, ...] = ()  # such as NA, in CSV text


class Semantics(NamedTuple):
    """What a Spark session changes about comparisons."""

    zone: str | None = None
    is_ansi: bool | None = None  # None unless a table is a Spark DataFrame

    @property
    def has_session(self) -> bool:
        return self.is_ansi is not None


def class_of(kind: Kind) -> str:
    return _CLASSES.get(kind.family, kind.family)


def choose_domain(members: Sequence[Member], width: Width, semantics: Semantics) -> Domain:
    members = [member for member in members if member.kind.family != Family.NULL]
    for member in members:
        _check(member, members[0])
    families = {member.kind.family for member in members}
    offsets = [member.offset for member in members if member.offset]
    if families >= {Family.TEXT, Family.BINARY, Family.UUID}:
        names = " and ".join(dict.fromkeys(member.name for member in members))
        raise InputError(f"{names} hold UUIDs, text and bytes, which have no common type; cast the bytes")
    if families & {Family.TEXT, Family.BINARY, Family.UUID}:
        return Domain(DomainKind.BYTES, spells_uuids=families == {Family.TEXT, Family.UUID})
    if families & {Family.DOUBLE, Family.FLOAT} or any(offset.double for offset in offsets):
        are_whole = not any(offset.double or places_of(offset.amount) for offset in offsets)
        is_single = semantics.is_ansi is False and families <= {Family.FLOAT, Family.INTEGER} and are_whole
        return Domain(DomainKind.FLOAT if is_single else DomainKind.DOUBLE)
    scales = [member.kind.scale for member in members] + [places_of(offset.amount) for offset in offsets]
    is_zoned = any(_is_instant(member) for member in members)
    return Domain(
        DomainKind.EXACT, max([0, *scales]), width, zoned=is_zoned, hours_make_days=semantics.has_session
    )


def _is_instant(member: Member) -> bool:
    """As in Spark SQL, a date plus some hours is one."""
    has_hours = member.offset is not None and member.offset.has_clock
    return member.kind.family == Family.INSTANT or (member.kind.family == Family.DATE and has_hours)


def _check(member: Member, first: Member) -> None:
    name, kind, offset, csv_column = member.name, member.kind, member.offset, member.csv_column
    if kind.family == Family.OTHER:
        raise InputError(f"{name} is {kind.label}, which cannot be compared; cast it first")
    if class_of(kind) != class_of(first.kind):
        columns = [other.csv_column for other in (member, first) if other.csv_column]
        hint = (
            f"--type {quoted(columns[0] + '=text')}, or the type that you mean,"
            if columns
            else "a cast of one side"
        )
        message = f"{first.name} ({first.kind.label}) and {name} ({kind.label}) have no common type"
        raise InputError(f"{message}; {hint} settles it")
    if offset and offset.interval:
        fits = class_of(kind) == "time" or (kind.family == Family.DURATION and not offset.months)
    else:
        is_days = offset and kind.family == Family.DATE and not (offset.double or places_of(offset.amount))
        fits = bool(not offset or is_days or class_of(kind) == "number")
    if offset and not fits:
        hint = "a time takes an interval, such as interval 5 minutes or the window 5m, and a number a number"
        if csv_column and offset.interval:
            hint += f"; --type {quoted(csv_column + '=date')} with --date-format reads it as dates"
        elif kind.family == Family.TEXT:
            hint = "convert it to times or numbers first, as pandas.to_datetime does"
        raise InputError(f"{name} is {kind.label} and cannot take that offset: {hint}")


def read_constant(constant: Constant, column: Member) -> tuple[pa.Table, Kind]:
    """A constant as a table of one cell. As in SQL, quoted text takes the type of its column."""
    form, text = constant
    if form == "text":
        column_class = class_of(column.kind)
        form = {"number": "decimal", "time": "timestamp", "boolean": "boolean"}.get(column_class, form)
    cell, kind = pa.array([text], pa.large_string()), Kind(Family.TEXT, 0, "text")
    if form == "uuid":
        cell, kind = _uuid_cell(text), Kind(Family.UUID, 0, "uuid")
    elif form == "text":
        cell = tidied(cell) if column.csv_column else cell
    else:
        if form == "decimal" and text.lstrip("-").isdigit():
            form = "integer"
        cell, kind = _typed_cell(cell, Family(form), f"{quoted(text)}, compared with {column.name},")
    return pa.table([cell], names=["constant"]), kind


def _uuid_cell(text: str) -> pa.Array:
    parts = re.match(UUID_PATTERN, text.strip())
    if not parts:
        raise InputError(f"{quoted(text)} is not a valid UUID, which has 32 hexadecimal digits")
    return pa.array([bytes.fromhex("".join(parts.groups()))], pa.large_binary())


def _typed_cell(cell: pa.Array, form: Family, description: str) -> tuple[pa.Array, Kind]:
    census = Census()
    while True:
        reading, value = choose_reading(census, form), None
        with suppress(cells.MisfitError):  # the census then calls for another reading
            value = cells.convert(cell, reading, CsvOptions(), b",", census)
        if choose_reading(census, form) == reading:
            if value is None or value.null_count:
                raise InputError(
                    f"{description} is not a valid {form}; write it like 5.5 or '2024-01-31 09:30'"
                )
            return value, kind_of_reading(reading)
