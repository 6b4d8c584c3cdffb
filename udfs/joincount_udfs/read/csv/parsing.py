"""Arrow's parse of rows in the standard form: as typed columns where it can be trusted, or else as text."""

from collections.abc import Collection, Iterable
from functools import cache, lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.csv

from joincount_udfs.model.arrays import numbers_of, parts_of, whole, without_nulls
from joincount_udfs.model.datatypes import TIMES, CsvOptions, Family, Reading, Width
from joincount_udfs.read.csv.quotes import Dialect, Quoted
from joincount_udfs.read.csv.text_arrays import bytes_of, highest_byte, is_among, line_at
from joincount_udfs.read.csv.zeros import may_hide_zeros
from joincount_udfs.read.spelling.spellings import LONG_NUMBER, USUAL_NULLS, arrow_type

TEXT = pa.large_string()
Fields: TypeAlias = dict[int, pa.Array]  # by their place in a row
_MOST_SPARE_FIELDS = 256


class Parser:
    """Each parse gives None if a row has another width, or a cell does not fit its type."""

    def __init__(self, dialect: Dialect, width: int, options: CsvOptions) -> None:
        self.dialect, self.width, self.options = dialect, width, options

    def as_text(self, data: bytes, places: Iterable[int]) -> Fields | None:
        return self._parse(data, dict.fromkeys(places, TEXT))

    def typed(
        self, data: bytes, readings: dict[int, Reading | None], small: Collection[int]
    ) -> Fields | None:
        """`small` are the places of integers that are likely to fit uint32, which is quicker to parse."""
        types = {
            place: trusted_type(reading, self.dialect.delimiter, self.options)
            if reading and not reading.shows_spelling
            else TEXT
            for place, reading in readings.items()
        }
        if pa.int64() in types.values() and _has_letter(data, "x", after="0"):  # Arrow reads 0x10 as 16
            types = {place: TEXT if kind == pa.int64() else kind for place, kind in types.items()}
        narrow = {place: pa.uint32() for place in small if types[place] == pa.int64()}
        columns = self._parse(data, types | narrow)
        if columns is None and narrow:
            columns = self._parse(data, types)
        if columns is None:
            return None if all(kind == TEXT for kind in types.values()) else self.as_text(data, types)
        codes = [p for p, reading in readings.items() if reading and reading.is_code and types[p] != TEXT]
        has_exponents = any(types[p] == pa.float64() for p in codes) and _has_letter(data, "e", ".0123456789")
        delimiter = self.dialect.delimiter
        if not (has_exponents or (codes and may_hide_zeros(data, delimiter, self.width, columns, codes))):
            codes = []
        doubted = codes + [place for place, column in columns.items() if has_long_doubles(column)]
        return columns | (self.as_text(data, doubted) or {}) if doubted else columns

    def fields(self, data: bytes) -> int:
        """Separators at the end of the first row are likely to end the others too."""
        stop, delimiter = line_at(data)[0], self.dialect.delimiter
        if not data.endswith(delimiter, 0, stop):
            return self.width
        first = Quoted(data[:stop], self.dialect).masked()
        trailing = len(first) - len(first.rstrip(delimiter))
        return self.width + max(0, min(trailing, first.count(delimiter) + 1 - self.width, _MOST_SPARE_FIELDS))

    def _parse(self, data: bytes, types: dict[int, pa.DataType]) -> Fields | None:
        fields, dialect = self.fields(data), self.dialect
        wanted = (*types.items(), *((place, TEXT) for place in range(self.width, fields)))
        if dialect.quote not in data:
            dialect = dialect._replace(quote=b"")
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(data or b"\n"),
                pyarrow.csv.ReadOptions(
                    use_threads=False, column_names=list(map(str, range(fields))), block_size=len(data) + 64
                ),
                _parse_options(dialect),
                _convert_options(wanted, self.options.null),
            )
        except pa.ArrowInvalid:
            return None
        if any(parts_of(whole(column))[1].size for column in table.columns[len(types) :]):
            return None
        return {place: whole(column) for place, column in zip(types, table.columns, strict=False)}


def trusted_type(reading: Reading, delimiter: bytes, options: CsvOptions) -> pa.DataType:
    """The type as which Arrow reads the column as we would, or fails."""
    if reading.width != Width.WORD or reading.has_far_times:
        return TEXT
    if any(character.isdigit() for null in options.null for character in null):
        return TEXT  # Arrow would take a padded -999 for a number
    if reading.family in TIMES:
        has_doubt = bool(options.date_format) or (reading.scale == 9 and _wraps_nanoseconds())
        return TEXT if has_doubt else arrow_type(reading)
    if reading.family == Family.DOUBLE or (
        reading.family == Family.INTEGER and reading.points and not reading.declared
    ):
        # 1.234 may be a thousand and more where commas mark decimals
        has_doubt = (
            reading.doubts_points or options.decimal == "," or bool(options.thousands) or delimiter == b";"
        )
        return TEXT if has_doubt else pa.float64()
    return pa.int64() if reading.family == Family.INTEGER else TEXT


def has_long_doubles(column: pa.Array) -> bool:
    """Only their spelling tells whether they were meant as doubles."""
    return column.type == pa.float64() and not (np.abs(numbers_of(without_nulls(column))) < LONG_NUMBER).all()


@cache
def _wraps_nanoseconds() -> bool:
    """Older Arrow reads a year that nanoseconds cannot hold as some other year."""
    parser = Parser(Dialect(b","), 1, CsvOptions())
    return parser._parse(b"9999-12-31\n", {0: pa.timestamp("ns")}) is not None


def _has_letter(data: bytes, letter: str, after: str) -> bool:
    """In either case, and straight after one of some bytes."""
    if highest_byte(data) < ord("A") or (letter.encode() not in data and letter.upper().encode() not in data):
        return False
    text = bytes_of(data)
    before = text[:-1][(text[1:] | 32) == ord(letter)]
    return bool(is_among(before, after.encode()).any())


@lru_cache(maxsize=16)
def _parse_options(dialect: Dialect) -> pyarrow.csv.ParseOptions:
    return pyarrow.csv.ParseOptions(
        delimiter=dialect.delimiter.decode(),
        quote_char=dialect.quote.decode() or False,
        escape_char=dialect.escape.decode() or False,
        newlines_in_values=bool(dialect.quote or dialect.escape),
    )


@lru_cache(maxsize=64)
def _convert_options(
    types: tuple[tuple[int, pa.DataType], ...], nulls: tuple[str, ...]
) -> pyarrow.csv.ConvertOptions:
    return pyarrow.csv.ConvertOptions(
        column_types={str(place): kind for place, kind in types},
        include_columns=[str(place) for place, _ in types],
        null_values=[*USUAL_NULLS, *nulls],
        check_utf8=False,  # it is checked afterwards, with a message that shows the cell
    )
