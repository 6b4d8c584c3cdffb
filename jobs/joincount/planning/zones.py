"""The time zones in which times without one are read, and in which calendar offsets are taken."""

from collections.abc import Sequence
from datetime import timezone

from joincount.planning.domains import Member
from joincount_udfs.encode.times import NAMES_OF_UTC, find_zone
from joincount_udfs.model.datatypes import Family, Semantics
from joincount_udfs.model.errors import InputError


def zone_of_local_times(comparisons: Sequence[Sequence[Member]], semantics: Semantics) -> str | None:
    """That of the columns which they meet. None is UTC."""
    if semantics.has_session:
        return _checked(semantics.zone)
    met = [
        member
        for members in comparisons
        if any(other.kind.family in (Family.DATE, Family.TIMESTAMP) for other in members)
        for member in members
        if member.kind.family == Family.INSTANT
    ]
    return _one_zone(
        met,
        "a time without a zone could be read in either; write its offset, as in '2024-01-31 00:00-05:00', "
        "or pass a frame or Parquet file whose times have one zone",
    )


def zone_of_calendar(members: Sequence[Member], semantics: Semantics) -> str | None:
    """The zone whose days and months an operand's offset counts, if the operand has one. None is UTC."""
    if semantics.has_session:
        return _checked(semantics.zone)
    moved = []
    for member in members:
        if member.kind.family != Family.INSTANT or not member.offset:
            continue
        # At a fixed distance from UTC every day has 24 hours.
        if member.offset.months or (member.offset.days and not _is_fixed(member.kind.zone)):
            moved.append(member)
    return _one_zone(
        moved,
        "the calendar of either could be meant; pass a frame or Parquet file whose times have one zone, "
        "or write the interval in hours",
    )


def _one_zone(members: Sequence[Member], problem: str) -> str | None:
    owners = {
        "UTC" if member.kind.zone in NAMES_OF_UTC else member.kind.zone: member.name for member in members
    }
    if len(owners) > 1:
        first, second, *_ = sorted(owners)
        raise InputError(
            f"{owners[first]} has times in {first} and {owners[second]} in {second}, and {problem}"
        )
    return _checked(next(iter(owners), None))


def _is_fixed(zone: str) -> bool:
    return zone in NAMES_OF_UTC or isinstance(find_zone(zone), timezone)


def _checked(zone: str | None) -> str | None:
    """An unknown name is refused here, and not on a worker."""
    if zone is None or zone in NAMES_OF_UTC:
        return None
    find_zone(zone)
    return zone
