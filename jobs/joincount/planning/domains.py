"""The one type in which a group of columns is compared, by SQL's rules."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount.planning.csv_types import choose_reading, kind_of_reading
from joincount.query.condition import Constant
from joincount_udfs.encode.text import UUID_PATTERN
from joincount_udfs.encode.values import places_of
from joincount_udfs.model import categories
from joincount_udfs.model.arrays import INT64_MAX, to_arrow
from joincount_udfs.model.datatypes import (
    CsvOptions,
    Domain,
    DomainKind,
    Family,
    Kind,
    Offset,
    Semantics,
    Width,
)
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv import cells
from joincount_udfs.read.csv.spellings import TIME_UNITS
from joincount_udfs.read.text import tidied
from joincount_udfs.read.typed import kind_of

_CLASSES = dict.fromkeys((Family.INTEGER, Family.DECIMAL, Family.DOUBLE, Family.FLOAT), "number")
_CLASSES |= dict.fromkeys(cells.TIME_FAMILIES, "time") | {Family.BINARY: "text", Family.UUID: "text"}
_EXAMPLES = {Family.DATE: "'2024-01-31'", Family.TIMESTAMP: "'2024-01-31 09:30'", Family.BOOLEAN: "true"}
_EXAMPLES[Family.TIME_OF_DAY] = "'09:30:00'"
_TIME_OF_DAY = r"(?<=\d)(?:T\d.*|,? +(?:at )?\d\d?(?::.*| ?[AaPp][Mm].*))$"
_FORMS_OF_TEXT = {
    "number": "decimal",
    "time": "timestamp",
    "boolean": "boolean",
    "time of day": "time of day",
}


class Member(NamedTuple):
    name: str  # for messages
    kind: Kind
    offset: Offset | None = None
    csv_column: str | None = None
    doubtful_words: tuple[str, ...] = ()  # such as NA, in CSV text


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
        return Domain(
            DomainKind.BYTES,
            spells_uuids=families == {Family.TEXT, Family.UUID},
            has_bytes_and_text=families == {Family.TEXT, Family.BINARY},
        )
    if families & {Family.DOUBLE, Family.FLOAT} or any(offset.double for offset in offsets):
        are_whole = not any(offset.double or places_of(offset.amount) for offset in offsets)
        is_single = semantics.is_ansi is False and families <= {Family.FLOAT, Family.INTEGER} and are_whole
        return Domain(DomainKind.FLOAT if is_single else DomainKind.DOUBLE)
    has_far_times = any(member.kind.has_far_times for member in members)
    # The year 9999 fits a word in tenths of a microsecond, and does not in nanoseconds.
    scales = [(has_far_times and member.kind.digits) or member.kind.scale for member in members]
    return Domain(
        DomainKind.EXACT,
        max([0, *scales, *(places_of(offset.amount) for offset in offsets)]),
        width,
        zoned=any(_is_instant(member) for member in members),
        hours_make_days=semantics.has_session,
        has_far_times=has_far_times,
    )


def categories_of(members: Sequence[Member]) -> bytes:
    """The one order of those that are ordered categories, unless it is that of their values anyway."""
    owners = {member.kind.categories: member.name for member in members if member.kind.categories}
    if all(map(categories.are_ascending, owners)):
        return b""
    if len(owners) > 1:
        first, second, *_ = (f"{name} has {categories.spelled(order)}" for order, name in owners.items())
        raise InputError(
            f"{first} and {second}, which are two orders; give both the same categories, or compare their "
            "values, as with cast(... as string)"
        )
    return next(iter(owners))


def _is_instant(member: Member) -> bool:
    """As in Spark SQL, a date plus some hours is one."""
    has_hours = member.offset is not None and member.offset.has_clock
    return member.kind.family == Family.INSTANT or (member.kind.family == Family.DATE and has_hours)


def _check(member: Member, first: Member) -> None:
    name, kind, offset, csv_column = member.name, member.kind, member.offset, member.csv_column
    if kind.family == Family.OTHER:
        raise InputError(f"{name} is {kind.label}, which cannot be compared; convert it in the table first")
    if class_of(kind) != class_of(first.kind):
        message = f"{first.name} ({first.kind.label}) and {name} ({kind.label}) have no common type"
        raise InputError(f"{message}; {_way_to_a_common_type(first, member)}")
    if offset and offset.interval:
        fits = class_of(kind) == "time" or (
            kind.family in (Family.DURATION, Family.TIME_OF_DAY) and not offset.months
        )
    else:
        is_days = offset and kind.family == Family.DATE and not (offset.double or places_of(offset.amount))
        fits = bool(not offset or is_days or class_of(kind) == "number")
    if offset and not fits:
        hint = "a time takes an interval, such as interval 5 minutes or the window 5m; a number takes no unit"
        if csv_column and offset.interval:
            hint += f"; --type {quoted(csv_column + '=date')} with --date-format reads it as dates"
        elif kind.family == Family.TEXT:
            hint = "cast it first, as in cast(... as timestamp), or convert it as pandas.to_datetime does"
        raise InputError(f"{name} is {kind.label} and cannot take that offset: {hint}")


def _way_to_a_common_type(first: Member, second: Member) -> str:
    classes = class_of(first.kind), class_of(second.kind)
    is_constant = second.name[0] in "'\""
    if is_constant and classes == ("time", "number"):
        return "write a date in quotes, as in '2024-01-31'"
    if is_constant and classes[0] == Family.DURATION:
        return "write a length of time as an interval, as in interval '30 minutes'"
    if is_constant and classes == (Family.BOOLEAN, "number"):
        return "compare it with true or false"
    if column := second.csv_column or first.csv_column:
        return f"--type {quoted(column + '=text')}, or the type that you mean, settles it"
    if "text" in classes:
        other = next(name for name in classes if name != "text")
        as_type = {"number": "double", "time": "timestamp"}.get(other, other)
        return f"a cast of one side settles it, such as cast(... as {as_type}) of the text"
    return "a cast of one side to the other's type settles it"


def read_constants(constants: Sequence[Constant], column: Member | None = None) -> tuple[pa.Table, Kind]:
    """Those of one form, as a table of one column. As in SQL, quoted text takes the type of what it meets."""
    form, texts = constants[0].form.removesuffix("_ntz"), [constant.text for constant in constants]
    if form == "text" and column:
        column_class = class_of(column.kind)
        form = _FORMS_OF_TEXT.get(column_class, form)
    cell, kind = pa.array(texts, pa.large_string()), Kind(Family.TEXT, 0, "text")
    if form == "uuid":
        cell, kind = pa.concat_arrays(list(map(_uuid_cell, texts))), Kind(Family.UUID, 0, "uuid")
    elif form == "interval":
        cell = _duration_cell(constants[0])
        kind = kind_of(cell.type)._replace(label="interval")
    elif form == "text":
        cell = tidied(cell) if column and column.csv_column else cell
    else:
        if form == "decimal" and all(text.lstrip("-").isdigit() for text in texts):
            form = "integer"
        met = f", compared with {column.name}," if column else ""
        described = quoted(texts[0]) if len(texts) == 1 else f"one of {quoted(', '.join(texts))}"
        cell, kind = _typed_cell(cell, Family(form), described + met)
        if (
            constants[0].form == "text"
            and column
            and column.kind.family == Family.DATE
            and not _is_instant(column)
        ):
            days = pa.array([re.sub(_TIME_OF_DAY, "", text) for text in texts], pa.large_string())
            cell, kind = _typed_cell(days, Family.DATE, described + met)
    return pa.table([cell], names=["constant"]), kind


def _duration_cell(interval: Constant) -> pa.Array:
    assert interval.offset
    places = -(-places_of(interval.offset.amount) // 3) * 3
    ticks = int(Fraction(interval.offset.amount) * 10**places)
    if interval.offset.months or places not in TIME_UNITS or abs(ticks) > INT64_MAX:
        raise InputError(
            f"the interval {quoted(interval.text)} has no fixed length that can be held; add it to one time "
            "and compare with the other, as in t2.ts <= t1.ts + interval 1 month"
        )
    return to_arrow(np.array([ticks]), None, pa.duration(TIME_UNITS[places]))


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
                    f"{description} is not a valid {form}; write it like {_EXAMPLES.get(form, 5.5)}"
                )
            return value, kind_of_reading(reading)
