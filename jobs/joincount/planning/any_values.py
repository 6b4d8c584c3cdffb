"""A lazy answer has no scan to report that a value was too wide, so its widths follow from the types."""

from collections.abc import Iterator
from fractions import Fraction

import pyarrow as pa

from joincount_udfs.encode.times import DAY
from joincount_udfs.encode.values import TooWideError, encode
from joincount_udfs.model.datatypes import DomainKind, Family, Filter, Kind, Term, Width
from joincount_udfs.model.plan import T1, Plan, Side
from joincount_udfs.read.typed import INTEGERS, kind_of, plain

_LATEST_SECOND = 100_000 * 366 * DAY  # a time beyond this is an error when the answer is computed
_ROOM_FOR_SHIFTS = 2**62
_MOST_PLACES_ADDED, _WIDE_DIGITS = 29, 68  # what `Width.DECIMAL` takes


def widths_for_any_values(plan: Plan) -> dict[int, Width]:
    """For the groups of terms that need more than they have."""
    needed: dict[int, Width] = {}

    def note(term: Term, width: Width) -> None:
        if width > term.domain.width:
            needed[term.group] = max(width, needed.get(term.group, width))

    for table, side in enumerate(plan.sides):
        filters = [*_filters_of(side), *(plan.grouping.filters if table == T1 else ())]
        pairs = (step.detail for step in side.steps if type(step.detail) is tuple)
        terms = [*side.terms, *(one.term for one in filters), *(term for pair in pairs for term in pair)]
        for term in [*terms, *(plan.grouping.labels if table == T1 else ())]:
            if isinstance(term, Term) and term.domain.kind == DomainKind.EXACT:
                for kind in _kinds_of(term.column, side):
                    note(term, _width_for(kind, term))
        for restriction in filters:
            try:
                encode(plain(restriction.constant.column(0)), restriction.term._replace(offset=None))
            except TooWideError:
                note(restriction.term, Width(restriction.term.domain.width + 1))
    return needed


def _filters_of(side: Side) -> Iterator[Filter]:
    yield from side.filters
    yield from (restriction for wanted in side.inputs for restriction in wanted.filters)
    yield from (step.detail for step in side.steps if isinstance(step.detail, Filter))


def _kinds_of(column: str, side: Side) -> list[Kind]:
    computed = [kind_of(step.result.types[0]) for step in side.steps if step.name == column]
    return computed or list(side.source.kinds.get(column, ()))


def _width_for(kind: Kind, term: Term) -> Width:
    added_places = term.domain.scale - kind.scale
    if kind.family in (Family.DATE, Family.TIMESTAMP, Family.INSTANT, Family.TIME_OF_DAY):
        largest = (DAY if kind.family == Family.TIME_OF_DAY else _LATEST_SECOND) * 10**kind.scale
    elif kind.family == Family.DECIMAL:
        largest = 10**kind.digits
    elif kind.family in (Family.INTEGER, Family.DURATION):
        largest = 2 ** (INTEGERS.get(kind.digits, pa.int64()).bit_width - 1)
    else:
        return Width.WORD
    reach: Fraction | int = largest * 10**added_places
    if offset := term.offset:
        seconds = abs(Fraction(offset.amount)) * (
            DAY if kind.family == Family.DATE and not offset.interval else 1
        )
        reach += (seconds + abs(offset.months) * 31 * DAY) * 10**term.domain.scale
    if reach + (_ROOM_FOR_SHIFTS if term.domain.has_ends else 0) <= 2**63:
        return Width.WORD
    return (
        Width.DECIMAL if added_places <= _MOST_PLACES_ADDED and reach < 10**_WIDE_DIGITS else Width.UNBOUNDED
    )
