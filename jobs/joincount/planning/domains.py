"""The one type in which a group of columns is compared, by SQL's rules."""

from collections.abc import Sequence
from typing import NamedTuple

from joincount_udfs.encode.values import places_of
from joincount_udfs.model import categories
from joincount_udfs.model.datatypes import (
    TIMES,
    Domain,
    DomainKind,
    Family,
    Kind,
    Offset,
    Semantics,
    Width,
)
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.promotion import common_family

_CLASSES = dict.fromkeys((Family.INTEGER, Family.DECIMAL, Family.DOUBLE, Family.FLOAT), "number")
_CLASSES |= dict.fromkeys(TIMES, "time") | {Family.BINARY: "text", Family.UUID: "text"}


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
        _check(member, members[0], semantics)
    families = {member.kind.family for member in members}
    offsets = [member.offset for member in members if member.offset]
    if families >= {Family.TEXT, Family.BINARY, Family.UUID}:
        names = " and ".join(dict.fromkeys(member.name for member in members))
        raise InputError(f"{names} hold UUIDs, text and bytes, which have no common type; cast the bytes")
    common = common_family(families, semantics)
    if common in (Family.TEXT, Family.BINARY, Family.UUID):
        return Domain(
            DomainKind.BYTES,
            spells_uuids=families == {Family.TEXT, Family.UUID},
            has_bytes_and_text=families == {Family.TEXT, Family.BINARY},
        )
    if common in (Family.INTEGER, Family.DECIMAL, Family.FLOAT, Family.DOUBLE):
        common = common_family([common, *(_family_of(member.offset) for member in members)], semantics)
    if common in (Family.FLOAT, Family.DOUBLE):
        return Domain(DomainKind(common))
    has_far_times = any(member.kind.has_far_times for member in members)
    scales = [member.kind.scale for member in members]
    if has_far_times:
        # The year 9999 does not fit a word in nanoseconds, so keep only the places that CSV cells use.
        scales = [member.kind.digits or member.kind.scale for member in members]
    return Domain(
        DomainKind.EXACT,
        max([0, *scales, *(places_of(offset.amount) for offset in offsets)]),
        width,
        zoned=any(is_instant(member) for member in members),
        hours_make_days=semantics.has_session,
        has_far_times=has_far_times,
    )


def _family_of(offset: Offset | None) -> Family:
    """Of the number that is added. No offset counts as the integer 0."""
    if offset and offset.double:
        return Family.DOUBLE
    return Family.DECIMAL if offset and places_of(offset.amount) else Family.INTEGER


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


def is_instant(member: Member) -> bool:
    """As in Spark SQL, a date plus some hours is one."""
    has_hours = member.offset is not None and member.offset.has_clock
    return member.kind.family == Family.INSTANT or (member.kind.family == Family.DATE and has_hours)


def _check(member: Member, first: Member, semantics: Semantics) -> None:
    name, kind, offset, csv_column = member.name, member.kind, member.offset, member.csv_column
    if kind.family == Family.OTHER:
        raise InputError(f"{name} is {kind.label}, which cannot be compared; convert it in the table first")
    if not common_family([first.kind.family, kind.family], semantics):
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
