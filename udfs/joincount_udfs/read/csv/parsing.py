"""From a chunk of CSV to Arrow columns: typed by Arrow when it is clean, as text when it is not."""

from collections.abc import Iterator
from functools import cache, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.csv

from joincount_udfs.model.arrays import (
    Array,
    flags_of,
    numbers_of,
    parts_of,
    pc,
    present,
    to_arrow,
    whole,
    without_nulls,
)
from joincount_udfs.model.datatypes import CsvOptions, Family, Reading, Source, Width, fold
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv.chunks import Chunk
from joincount_udfs.read.csv.layout import Layout
from joincount_udfs.read.csv.records import LINE_END, Record, highest_byte, records
from joincount_udfs.read.csv.spellings import LONG_NUMBER, USUAL_NULLS, arrow_type
from joincount_udfs.read.csv.zeros import may_hide_zeros

TEXT = pa.large_string()


def parse_clean(
    data: bytes, layout: Layout, readings: dict[int, Reading | None], options: CsvOptions, small: set[int]
) -> dict[int, pa.Array] | None:
    """The columns at the given places, typed where Arrow can be trusted to; None if the rows need tidying."""
    types = {
        place: trusted_type(reading, layout.delimiter, options)
        if reading and not reading.shows_spelling
        else TEXT
        for place, reading in readings.items()
    }
    if pa.int64() in types.values() and _has_hex(data):
        types = {place: TEXT if kind == pa.int64() else kind for place, kind in types.items()}
    narrow = {place: pa.uint32() for place in small if types[place] == pa.int64()}
    columns = _parse(data, layout, types | narrow, options.null) if narrow else None
    columns = columns or _parse(data, layout, types or {0: TEXT}, options.null)
    if columns is None:
        return None
    codes = [
        place for place, reading in readings.items() if reading and reading.is_code and types[place] != TEXT
    ]
    if codes and may_hide_zeros(data, layout, columns, codes):
        spelled = _parse(data, layout, dict.fromkeys(codes, TEXT), ())
        if spelled is None:
            return None
        columns |= spelled
    doubles = (column for column in columns.values() if column.type == pa.float64())
    if not all((np.abs(numbers_of(without_nulls(column))) < LONG_NUMBER).all() for column in doubles):
        return None
    return None if _may_hide_other_rows(columns, layout) else columns


def parse_untidy(chunk: Chunk, source: Source) -> dict[int, pa.Array]:
    """Every column as text, without blank rows and repeated headers."""
    assert chunk.layout
    places = range(len(chunk.layout.names))
    columns = _parse(chunk.data, chunk.layout, dict.fromkeys(places, TEXT), ()) if chunk.is_regular else None
    if columns is None:
        rows = [record.cells for record in _even_records(chunk)]
        columns = {place: pa.array([row[place] for row in rows], TEXT) for place in places}
    names = [fold(name) for name in chunk.layout.names]
    suspects = np.flatnonzero(_is_among(columns[0], ["", *names]))
    if not len(suspects):
        return columns
    cells = [columns[place].take(to_arrow(suspects)) for place in places]
    is_blank = np.all([_is_among(column, [""]) for column in cells], axis=0)
    is_header = np.all(
        [
            _is_among(c, [n, ""] if n == f"column{i + 1}" else [n])
            for i, c, n in zip(places, cells, names, strict=True)
        ],
        axis=0,
    )
    for row in np.flatnonzero(np.all([_is_among(column, names) for column in cells], axis=0) & ~is_header):
        found = [column[row].as_py() for column in cells]
        if chunk.layout.headed and sorted(map(fold, found)) == sorted(names):
            message = f"this row ({quoted(', '.join(found))}) looks like a header with the columns in another"
            raise BadDataError(f"{message} order; give each part a file", locate(chunk, 0, found[0]))
    # Among words, a lone name or a row of single letters may well be data.
    are_words = all(reading.family == Family.TEXT for reading in source.readings.values())
    could_be_data = are_words and (len(names) == 1 or all(len(name) == 1 for name in names))
    if could_be_data and source.options.header is None and is_header.any():
        starts = (r.start for r in records(chunk.data, chunk.layout.delimiter) if _spells(r, names))
        message = f"this row ({quoted(', '.join(names))}) may be data or a repeated header"
        advice = "remove it, or say --header or --no-header to count it as data"
        raise BadDataError(f"{message}; {advice}", next(starts, None))
    keep = np.ones(len(columns[0]), bool)
    drops_headers = source.options.header is not False and not could_be_data
    keep[suspects[is_blank | (is_header & drops_headers)]] = False
    return {place: column.filter(to_arrow(keep)) for place, column in columns.items()}


def locate(chunk: Chunk, place: int, cell: str) -> int | None:
    """The byte at which the first data row with this cell starts."""
    assert chunk.layout
    names, wanted = list(map(fold, chunk.layout.names)), cell.strip()
    for record in records(chunk.data, chunk.layout.delimiter):
        is_match = len(record.cells) > place and record.cells[place].decode().strip() == wanted
        if is_match and not _spells(record, names):
            return record.start
    return None


def _spells(record: Record, names: list[str]) -> bool:
    return [fold(cell.decode()) for cell in record.cells[: len(names)]] == names


def trusted_type(reading: Reading, delimiter: bytes, options: CsvOptions) -> pa.DataType:
    """The type as which Arrow reads the column as we would, or fails."""
    if options.thousands or reading.width != Width.WORD:
        return TEXT
    if any(character.isdigit() for null in options.null for character in null):
        return TEXT  # Arrow would take a padded -999 for a number
    if reading.family == Family.DOUBLE or (
        reading.family == Family.INTEGER and reading.points and not reading.declared
    ):
        # 1.234 may be a thousand and more where commas mark decimals
        has_doubt = reading.decimal_commas or options.decimal == "," or delimiter == b";"
        return TEXT if has_doubt else pa.float64()
    if reading.family in (Family.DATE, Family.TIMESTAMP, Family.INSTANT):
        has_doubt = bool(options.date_format) or (reading.scale == 9 and _wraps_nanoseconds())
        return TEXT if has_doubt else arrow_type(reading)
    return pa.int64() if reading.family == Family.INTEGER else TEXT


@cache
def _wraps_nanoseconds() -> bool:
    """Older Arrow reads a year that nanoseconds cannot hold as some other year."""
    return _parse(b"9999-12-31\n", Layout(b",", ("a",), False), {0: pa.timestamp("ns")}, ()) is not None


def _has_hex(data: bytes) -> bool:
    """Arrow reads 0x10 as an integer."""
    if highest_byte(data) < ord("X") or (b"x" not in data and b"X" not in data):
        return False
    text = np.frombuffer(data, np.uint8)
    exes = np.flatnonzero((text | 32) == ord("x"))
    return bool((text.take(exes - 1, mode="clip") == ord("0")).any())


def _parse(
    data: bytes, layout: Layout, types: dict[int, pa.DataType], nulls: tuple[str, ...]
) -> dict[int, pa.Array] | None:
    delimiter = layout.delimiter
    if delimiter == b" ":
        data, delimiter = _squeezed(data), b"\t"
    line_end = LINE_END.search(data)
    first = data[: line_end.start() if line_end else None]
    trailing = len(first) - len(first.rstrip(delimiter))
    spare = max(0, min(trailing, first.count(delimiter) + 1 - len(layout.names)))
    width = len(layout.names)
    # Separators at the ends of rows make columns, which must be empty.
    wanted = (*types.items(), *((place, TEXT) for place in range(width, width + spare)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data or b"\n"),
            pyarrow.csv.ReadOptions(
                use_threads=False,
                column_names=list(map(str, range(width + spare))),
                block_size=len(data) + 64,
            ),
            _parse_options(delimiter, b'"' in data),
            _convert_options(wanted, nulls),
        )
    except pa.ArrowInvalid:
        return None
    if any(parts_of(whole(column))[1].size for column in table.columns[len(types) :]):
        return None
    return {place: whole(column) for place, column in zip(types, table.columns, strict=False)}


@lru_cache(maxsize=16)
def _parse_options(delimiter: bytes, has_quotes: bool) -> pyarrow.csv.ParseOptions:
    def on_other_width(row: pyarrow.csv.InvalidRow) -> str:
        return "error" if row.text.strip(" \t" + delimiter.decode()) else "skip"

    return pyarrow.csv.ParseOptions(
        delimiter=delimiter.decode(),
        quote_char='"' if has_quotes else False,
        newlines_in_values=has_quotes,
        invalid_row_handler=on_other_width,
    )


@lru_cache(maxsize=64)
def _convert_options(
    types: tuple[tuple[int, pa.DataType], ...], nulls: tuple[str, ...]
) -> pyarrow.csv.ConvertOptions:
    return pyarrow.csv.ConvertOptions(
        column_types={str(place): kind for place, kind in types},
        include_columns=[str(place) for place, _ in types],
        null_values=[*USUAL_NULLS, *nulls],
        check_utf8=False,  # check_text has
    )


def _squeezed(data: bytes) -> bytes:
    """One tab for each run of spaces between two fields."""
    text = np.frombuffer(data, np.uint8)
    is_space = (text == ord(" ")) | (text == ord("\t"))
    keep = ~is_space
    keep[1:] |= keep[:-1] & (text[:-1] != ord("\n")) & (text[:-1] != ord("\r"))
    return bytes(np.where(is_space, np.uint8(ord("\t")), text)[keep].data)


def _is_among(cells: pa.Array, folded: list[str]) -> Array:
    offsets, content = parts_of(cells)
    could_open = np.ones(256, bool)
    could_open[ord("#") : 128] = False
    could_open[list("".join(name[:1] + name[:1].upper() for name in folded).encode())] = True
    is_among: Array = offsets[1:] == offsets[:-1]
    if len(content):
        is_among |= could_open.take(content.take(offsets[:-1], mode="clip"))
    if is_among.any():
        trimmed = pc.utf8_trim_whitespace(pc.utf8_trim(cells.filter(to_arrow(is_among)), '\ufeff"'))
        is_among[is_among] = flags_of(pc.is_in(pc.utf8_lower(trimmed), pa.array(folded, TEXT)))
    return is_among


def _may_hide_other_rows(columns: dict[int, pa.Array], layout: Layout) -> bool:
    """Whether a row could be blank or a header: one with no typed value, and no text but column names."""
    typed = [column for column in columns.values() if column.type != TEXT]
    if any(not column.null_count for column in typed):
        return False
    suspects = np.flatnonzero(~np.any([present(column) for column in typed], axis=0)) if typed else None
    names = ["", *map(fold, layout.names)]
    for column in columns.values():
        if column.type == TEXT:
            found = np.flatnonzero(
                _is_among(column if suspects is None else column.take(to_arrow(suspects)), names)
            )
            suspects = found if suspects is None else suspects[found]
    return suspects is not None and len(suspects) > 0


def _even_records(chunk: Chunk) -> Iterator[Record]:
    assert chunk.layout
    width = len(chunk.layout.names)
    for record in records(chunk.data, chunk.layout.delimiter):
        if record.is_blank:
            continue
        if len(record.cells) < width or b"".join(record.cells[width:]).strip():
            row = quoted(chunk.data[record.start : record.end].decode().rstrip("\r\n"))
            found = "1 field" if len(record.cells) == 1 else f"{len(record.cells)} fields"
            message = f"{row} has {found} where the file has {width} ({chunk.layout.describe()})"
            advice = "mend or remove the row; --delimiter names another separator"
            raise BadDataError(f"{message}; {advice}", record.start)
        yield record
