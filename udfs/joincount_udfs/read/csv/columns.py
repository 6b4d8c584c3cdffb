"""From a chunk of CSV to the columns that are wanted of it."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import numbers_of, pc
from joincount_udfs.model.datatypes import Reading, Sign, Source
from joincount_udfs.model.report import BadDataError, Doubt, Findings
from joincount_udfs.read.csv import text_arrays, tidying
from joincount_udfs.read.csv.chunks import Chunk
from joincount_udfs.read.csv.escaping import dialect_of
from joincount_udfs.read.csv.parsing import TEXT, Fields, Parser
from joincount_udfs.read.csv.quotes import Dialect, Quoted
from joincount_udfs.read.csv.records import not_in_encoding
from joincount_udfs.read.csv.text_arrays import bytes_of
from joincount_udfs.read.text import is_utf8

_LONG_CHUNK_BYTES = 4 << 20  # one of its rows is very long, and Arrow's memory grows with a row's fields
_TWO_ESCAPES = (
    "a backslash in quotes may be an escape, as Spark writes it, or plain text, and the two readings differ; "
    "--escape '\\' or --escape none says which"
)
_TWO_QUOTINGS = (
    "a quote opens here and closes on a later line, yet each line would be a whole row without it; "
    "if the file's writer puts quotes round line breaks, say --quote '\"', and if not, --quote none"
)


class Parsed(NamedTuple):
    columns: Fields
    data: bytes  # their rows, and nothing else
    findings: Findings

    @property
    def rows(self) -> int:
        return len(next(iter(self.columns.values())))


class ChunkParser:
    def __init__(self, chunk: Chunk, source: Source) -> None:
        assert chunk.layout
        self.chunk, self.layout, self.source = chunk, chunk.layout, source
        self.dialect = dialect_of(self.layout.delimiter, source).standard
        self.parser = Parser(self.dialect, len(self.layout.names), source.options)

    def parse(self, readings: dict[int, Reading | None], small: Collection[int]) -> Parsed:
        """A column without a reading is left as text."""
        data, rival = self.chunk.data, self.chunk.rival
        if rival is None:
            return self._parse(data, readings, small)
        found, errors = [], []
        for candidate in (data, rival):
            try:
                found.append(self._parse(candidate, readings, small))
            except BadDataError as error:
                errors.append(error)
        if not found:
            raise errors[0]
        findings = found[0].findings
        findings.signs.add(Sign.TWO_ESCAPES)
        if len(found) == 2 and (
            found[0].rows != found[1].rows or (readings and found[0].columns != found[1].columns)
        ):
            length = min(len(data), len(rival))
            first_difference = int((bytes_of(data)[:length] != bytes_of(rival)[:length]).argmax())
            findings.doubts[Doubt.ESCAPE] = BadDataError(_TWO_ESCAPES, first_difference)
        return found[0]

    def as_text(self, parsed: Parsed) -> Fields:
        typed = [place for place, column in parsed.columns.items() if column.type != TEXT]
        return parsed.columns | ((self.parser.as_text(parsed.data, typed) or {}) if typed else {})

    def locate(self, place: int, cell: str) -> int | None:
        return tidying.Records(self.chunk.data, self.dialect).locate(place, cell, self.layout.names)

    def _parse(self, data: bytes, readings: dict[int, Reading | None], small: Collection[int]) -> Parsed:
        findings = Findings()
        wanted = readings or {0: None}  # some column has to tell how many rows there are
        is_suspect = len(data) > _LONG_CHUNK_BYTES or tidying.may_have_comments(data, self.source)
        rows, columns = data, None if is_suspect else self.parser.typed(data, wanted, small)
        if columns is None or tidying.may_hide_other_rows(columns, self.layout):
            rows = tidying.Tidier(data, self.layout, self.parser, self.source, findings).tidied()
            if columns is None or rows != data:
                columns = self.parser.typed(rows, wanted, small)
        if columns is None:
            raise BadDataError("its quotes and separators do not make rows", 0)
        for place in readings:
            self._require_text(columns[place], place)
        parsed = Parsed(columns, rows, findings)
        if self.source.options.quote is None and len(self.layout.names) > 1 and self.dialect.quote in rows:
            self._weigh_quotes(parsed, data)
        return parsed

    def _require_text(self, column: pa.Array, place: int) -> None:
        """Only the columns that are wanted have to be in the encoding."""
        if column.type == TEXT and not is_utf8(column):
            cells = column.view(pa.large_binary()).to_pylist()
            cell = next(text for cell in cells if (text := cell.decode(errors="replace")).encode() != cell)
            raise BadDataError(not_in_encoding(cell, self.source.options.encoding), self.locate(place, cell))

    def _weigh_quotes(self, parsed: Parsed, data: bytes) -> None:
        """Quotes are surely quotes if some line would be ragged without them. If none would, and they hide a
        line break, they may be plain text, as in a TSV file with `"Untitled` and later `vinyl 12"`.
        """
        rows, delimiter = parsed.data, self.dialect.delimiter
        in_a_row, lines = self.parser.fields(rows) - 1, text_arrays.count_lines(rows)
        if lines + (rows[-1:] not in b"\r\n") == parsed.rows:
            are_even = np.count_nonzero(bytes_of(rows) == ord(delimiter)) == in_a_row * parsed.rows
        else:
            top = rows[: 1 << 14]  # it usually tells
            are_even = _are_even(top[: text_arrays.last_line_end(top)], delimiter, in_a_row)
            are_even = are_even and _are_even(rows, delimiter, in_a_row)
            if are_even and (start := _first_quoted_line_break(data, self.dialect)) is not None:
                parsed.findings.doubts[Doubt.QUOTE] = BadDataError(_TWO_QUOTINGS, start)
        if not are_even:
            parsed.findings.signs.add(Sign.QUOTED_SEPARATORS)


def _are_even(data: bytes, delimiter: bytes, in_a_row: int) -> bool:
    """Whether every line that is not empty has this many delimiters."""
    lines = text_arrays.pieces(data, text_arrays.line_offsets(data))
    is_empty = text_arrays.leading(lines, b"\r\n") == text_arrays.lengths_of(lines)
    return bool((is_empty | (numbers_of(pc.count_substring(lines, delimiter)) == in_a_row)).all())


def _first_quoted_line_break(data: bytes, dialect: Dialect) -> int | None:
    ends = np.flatnonzero(text_arrays.line_ends(data))
    is_quoted = Quoted(data, dialect).are_inside(ends)
    return int(ends[is_quoted.argmax()]) if is_quoted.any() else None
