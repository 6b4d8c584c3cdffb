"""CSV columns that look like numbers and may be codes: 1, 2, X is text, and 0042 need not be 42."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from joincount.planning.uses import Uses, connected
from joincount.query.condition import ColumnId
from joincount.query.query import Query
from joincount_udfs.model.datatypes import Family, Kind, Reading
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv.zeros import Shape, shapes
from joincount_udfs.read.spelling import spellings
from joincount_udfs.read.spelling.styles import has_two_styles

_NUMBER_FAMILIES = (Family.INTEGER, Family.DECIMAL, Family.DOUBLE)
_WORDS = (spellings.TEXT_WORD, spellings.QUANTITY, spellings.LIKE_A_TIME, spellings.BOOLEAN)
_NEVER_CODES = (spellings.PLACEHOLDER, spellings.MARKED, *spellings.GROUPED)
_RESPELLED = (
    spellings.PADDED,
    spellings.IRREGULAR,
    spellings.COMMA,
    *spellings.GROUPED,
    spellings.DAY_FIRST,
    spellings.MONTH_FIRST,
)
Censuses = Mapping[ColumnId, Census]


class Codes(NamedTuple):
    """Columns that are tested for equality with each other, or with quoted constants."""

    columns: list[ColumnId]
    constants: list[str]
    are_joined: bool  # or else only filtered
    may_be_text: bool  # whether nothing else in the condition needs them as numbers
    is_label: bool  # they name the keys or groups of the answer, where 02134 should keep its zero
    is_wanted_as_text: bool  # as in substring(zip, 1, 3)

    @property
    def are_compared(self) -> bool:
        return self.are_joined or bool(self.constants)


def find_codes(query: Query, uses: Uses) -> list[Codes]:
    labels = uses.under({operand.id for operand in query.by})
    self_compared = labels | uses.under(query.measured_by("count distinct"))
    if query.shown_keys or query.is_rolling:
        labels |= {equality.left.id for equality in query.condition.equalities}
    needs_numbers = set(uses.ordered)
    constants: dict[ColumnId, list[str]] = {}
    for operand, _, values in uses.restrictions:
        if values[0].form == "text" and operand.id not in uses.ordered:
            constants.setdefault(operand.id, []).extend(value.text.strip() for value in values)
        else:
            needs_numbers.add(operand.id)
    joined = [set(meeting.columns) for meeting in uses.meetings if meeting.is_equality]
    alone = [*constants, *sorted(self_compared | uses.as_text | (uses.in_formulas - needs_numbers))]
    return [
        Codes(
            columns=sorted(group),
            constants=[text for column in sorted(group) for text in constants.get(column, [])],
            are_joined=len(group) > 1 or bool(group & self_compared),
            may_be_text=not group & needs_numbers,
            is_label=bool(group & labels),
            is_wanted_as_text=bool(group & uses.as_text),
        )
        for group in connected([*joined, *({column} for column in alone)])
    ]


def read_as_codes(
    codes: Codes, readings: Mapping[ColumnId, Reading], censuses: Censuses, typed: list[Kind]
) -> dict[ColumnId, Reading]:
    """The readings that change. `typed` are the kinds of those columns that bring their own."""
    in_csv = [column for column in codes.columns if column in censuses]
    numeric = [column for column in in_csv if readings[column].family in _NUMBER_FAMILIES]
    fits_text = codes.may_be_text and all(kind.family in (Family.TEXT, Family.NULL) for kind in typed)
    is_padded = any(censuses[column].most[spellings.PADDED] for column in numeric)
    has_words = any(_has_words_and_numbers(censuses[column]) for column in in_csv)
    if fits_text and (codes.is_wanted_as_text or (numeric and (has_words or (is_padded and codes.is_label)))):
        as_text = dict.fromkeys(in_csv if codes.is_wanted_as_text else (), Reading(Family.TEXT))
        as_text |= {column: Reading(Family.TEXT, doubts=_NEVER_CODES) for column in numeric}
        as_text |= {
            column: Reading(Family.TEXT) for column in in_csv if readings[column].family == Family.NULL
        }
        return {
            column: as_text.get(column, readings[column])._replace(is_code=True, shows_spelling=True)
            for column in in_csv
            if numeric or readings[column].family != Family.TEXT
        }
    is_padded |= any(shape.width > shape.digits for shape in _constant_shapes(codes))

    def may_have_styles(column: ColumnId) -> bool:
        if column not in censuses or not codes.are_compared:
            return False
        return readings[column].family != Family.INTEGER or bool(censuses[column].most[spellings.IRREGULAR])

    return {
        column: readings[column]._replace(is_code=True, shows_spelling=is_padded or may_have_styles(column))
        for column in codes.columns
        if readings[column].family in _NUMBER_FAMILIES
    }


def refuse_two_spellings(codes: Codes, readings: Mapping[ColumnId, Reading], censuses: Censuses) -> None:
    """Refuse if text would part cells that numbers would merge. The censuses are of a whole scan."""
    columns = [
        c for c in codes.columns if c in censuses and readings[c].is_code and readings[c].shows_spelling
    ]
    if not columns:
        return
    are_text = any(readings[column].family == Family.TEXT for column in columns)
    constants = _constant_shapes(codes)
    wholes = constants.union(*(shapes(censuses[column], spellings.WHOLE_SHAPE) for column in columns))
    if not codes.are_joined:  # only the cells that could equal a constant matter
        wholes = {shape for shape in wholes if any(shape.digits == other.digits for other in constants)}
    subject = " and ".join([*(column.label for column in columns), *map(quoted, codes.constants)])
    as_text = " ".join(dict.fromkeys(f"--type {quoted(column.name + '=text')}" for column in columns))
    if rivals := _rivals(wholes):
        first, second = (("1" + "0" * (shape.digits - 1)).zfill(shape.width) for shape in rivals)
        problem = (
            f"leading zeros could spell one number in two ways, like {quoted(first)} and {quoted(second)}"
        )
    elif codes.are_compared and any(has_two_styles(censuses[column]) for column in columns):
        problem = "one number is spelled in two ways, like '1.1' and '1.10', or '12E3' and '12000'"
    elif (
        are_text and (codes.are_joined or constants) and _has_other_spellings([censuses[c] for c in columns])
    ):
        problem = "there are words among the numbers, and text could part equal numbers, like 1 and 1.0"
    else:
        return
    if are_text:
        otherwise = "if the words stand for missing values, name them with --null"
    else:
        are_whole = all(readings[column].family == Family.INTEGER for column in columns)
        family = Family.INTEGER if are_whole else Family.DECIMAL
        otherwise = f"--type {quoted(f'{columns[0].name}={family}')} compares them as numbers"
    raise InputError(f"in {subject}, {problem}; {as_text} compares them as they are written, and {otherwise}")


def refuse_lost_spellings(
    columns: Iterable[ColumnId], readings: Mapping[ColumnId, Reading], censuses: Censuses
) -> None:
    """For columns that are wanted as text, but had to be read otherwise for another part of the query."""
    for column in sorted(columns):
        seen = censuses[column].most if column in censuses else Counter()
        if readings[column].family != Family.TEXT and any(seen[spelling] for spelling in _RESPELLED):
            raise InputError(
                f"{column.label} is used both as text and as {readings[column].family}, and its cells would "
                f"not keep their spelling, as 02134 would not; --type {quoted(column.name + '=text')} keeps "
                "it, and cast(...) then gives the number or date where one is needed"
            )


def _has_words_and_numbers(census: Census) -> bool:
    has_words = any(census.counts[spelling] for spelling in _WORDS)
    return has_words and any(census.counts[spelling] for spelling in spellings.NUMBERS)


def _has_other_spellings(censuses: list[Census]) -> bool:
    fractions = {shape for census in censuses for shape in shapes(census, spellings.FRACTION_SHAPE)}
    return bool(_rivals(fractions)) or any(census.counts[spellings.IRREGULAR] for census in censuses)


def _constant_shapes(codes: Codes) -> set[Shape]:
    found = (re.fullmatch(r"[+-]?(\d+)(?:\.\d*)?", text) for text in codes.constants)
    return {Shape(len(number[1].lstrip("0") or "0"), len(number[1])) for number in found if number}


def _rivals(found: set[Shape]) -> tuple[Shape, Shape] | None:
    """Two shapes in which one number could be written."""
    by_digits: dict[int, Shape] = {}
    for shape in sorted(found):
        if shape.digits in by_digits:
            return by_digits[shape.digits], shape
        by_digits[shape.digits] = shape
    return None
