"""Rows that Arrow would refuse or misread: comments, blank rows, repeated headers and stray separators.

Kernels find them among all the rows of a chunk, and only what is left unexplained is looked at in Python.
"""

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import (
    Array,
    binary_from,
    flags_of,
    numbers_of,
    parts_of,
    pc,
    present,
    text_from,
    to_arrow,
)
from joincount_udfs.model.datatypes import Family, Sign, Source, caseless
from joincount_udfs.model.errors import quoted
from joincount_udfs.model.report import BadDataError, Doubt, Findings
from joincount_udfs.read.csv import text_arrays
from joincount_udfs.read.csv.header import Layout
from joincount_udfs.read.csv.layout import COMMENT
from joincount_udfs.read.csv.parsing import TEXT, Fields, Parser
from joincount_udfs.read.csv.quotes import MASK, SPACES, Dialect, Quoted
from joincount_udfs.read.csv.records import Record, records
from joincount_udfs.read.csv.text_arrays import bytes_of, joined, lengths_of
from joincount_udfs.read.text import is_utf8

_COMMENT_OR_ROW = (
    "starts with #, and may be a comment or data; "
    "--comment '#' skips every such line, and --comment none reads them as data"
)
_COMMENT_OR_RAGGED = (
    "may be a comment, or a row with the wrong number of fields; "
    "--comment '#' skips every line that starts with #, and a row has to be mended or removed"
)


class Records:
    """The records of a chunk in the standard form, each with its line end."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        masked = Quoted(data, dialect).masked()
        self.dialect, self.offsets = dialect, text_arrays.line_offsets(masked)
        self.text, self.masked = (text_arrays.pieces(its, self.offsets) for its in (data, masked))

    def record(self, row: int) -> Record:
        data, start = joined(self.text[row : row + 1]), int(self.offsets[row])
        try:
            return next(records(Quoted(data, self.dialect)))._replace(start=start)
        except BadDataError as error:
            raise BadDataError(error.message, start) from None

    def shown(self, row: int) -> str:
        return quoted(parts_of(self.text[row : row + 1])[1][:400].tobytes().decode(errors="replace").rstrip())

    def locate(self, place: int, cell: str, names: tuple[str, ...]) -> int | None:
        """The byte at which the first row of data with this cell starts."""
        wanted = cell.strip()
        piece = max(wanted.replace("\ufffd", '"').replace("\\", '"').replace("'", '"').split('"'), key=len)
        for row in np.flatnonzero(flags_of(pc.match_substring(self.text, piece))).tolist():
            cells = self.record(row).cells
            is_header = list(map(caseless, cells[: len(names)])) == list(map(caseless, names))
            if len(cells) > place and cells[place] == wanted and not is_header:
                return int(self.offsets[row])
        return None


def may_have_comments(data: bytes, source: Source) -> bool:
    mark = COMMENT if source.options.comment is None else source.options.comment.encode()
    if not mark or mark[:1] not in data:
        return False
    return data.startswith(mark) or b"\n" + mark in data or (b"\r" in data and b"\r" + mark in data)


def may_hide_other_rows(columns: Fields, layout: Layout) -> bool:
    """Whether a row could be blank or a header: one with no typed value, and no text but column names."""
    typed = [column for column in columns.values() if column.type != TEXT]
    if any(not column.null_count for column in typed):
        return False
    suspects = np.flatnonzero(~np.any([present(column) for column in typed], axis=0)) if typed else None
    names = ["", *map(caseless, layout.names)]
    for column in columns.values():
        if column.type == TEXT:
            cells = column if suspects is None else column.take(to_arrow(suspects))
            found = np.flatnonzero(_is_among(cells, names))
            suspects = found if suspects is None else suspects[found]
    return suspects is not None and len(suspects) > 0


class Tidier:
    def __init__(
        self, data: bytes, layout: Layout, parser: Parser, source: Source, findings: Findings
    ) -> None:
        self.layout, self.parser, self.source, self.findings = layout, parser, source, findings
        self.rows, self.delimiter = Records(data, parser.dialect), parser.dialect.delimiter
        self.text = self.rows.text
        self.keep = np.ones(len(self.text), bool)
        self.firsts, self.seconds = (
            bytes_of(data).take(self.rows.offsets[:-1] + n, mode="clip") for n in (0, 1)
        )

    def tidied(self) -> bytes:
        """The rows of data alone, each with as many fields as the layout has."""
        if comment := self.parser.dialect.comment:
            self.keep &= ~flags_of(pc.starts_with(self.text, comment))
        self._even_out()
        self.keep &= ~self._are_only_separators()
        if self.source.options.comment is None:
            self._doubt_rows_like_comments()
        self._drop_blanks_and_headers()
        return joined(self.text if self.keep.all() else self.text.filter(to_arrow(self.keep)))

    def _even_out(self) -> None:
        width = len(self.layout.names)
        fields = numbers_of(pc.count_substring(self.rows.masked, self.delimiter)) + 1
        odd = np.flatnonzero((fields != width) & self.keep)
        if not len(odd):
            return
        cores = _without_empty_fields(self.rows.masked.take(to_arrow(odd)), self.parser.dialect)
        filled = numbers_of(pc.count_substring(cores, self.delimiter)) + 1
        is_blank = lengths_of(cores) == 0
        is_ragged = ~is_blank & ((fields[odd] < width) | (filled > width))
        is_comment = is_ragged & self._look_like_comments(odd)
        self._doubt_comments_like_rows(odd[is_comment], filled[is_comment] > 1)
        self.keep[odd[is_blank | is_comment]] = False
        if (is_spare := ~is_blank & ~is_ragged).any():
            rows, marks = odd[is_spare], text_arrays.pieces(self.delimiter + b"\n", np.array([0, 1, 2, 2]))
            cores = text_arrays.starts_of(self.text.take(to_arrow(rows)), lengths_of(cores)[is_spare])
            separators = pc.binary_repeat(marks[0], to_arrow(width - filled[is_spare]))
            self._replace(rows, pc.binary_join_element_wise(cores, separators, marks[1], marks[2]))
        if len(rows := odd[is_ragged & ~is_comment]):
            self._replace(rows, binary_from([self._evened(row) for row in rows]).view(TEXT))

    def _are_only_separators(self) -> Array:
        """The usual blank rows, of which there may be as many as of the others."""
        are_blank: Array = self.firsts == ord(self.delimiter)
        if len(rows := np.flatnonzero(are_blank)):
            rest = pc.ascii_ltrim(self.text.take(to_arrow(rows)), self.delimiter + b"\r\n")
            are_blank[rows] = lengths_of(rest) == 0
        return are_blank

    def _replace(self, rows: Array, lines: pa.Array) -> None:
        is_replaced = np.zeros(len(self.text), bool)
        is_replaced[rows] = True
        self.text = pc.replace_with_mask(self.text, to_arrow(is_replaced), lines)

    def _look_like_comments(self, rows: Array) -> Array:
        """A record of several lines is never one, since a stray quote may have made it swallow rows."""
        are_marked: Array = self.firsts[rows] == ord(COMMENT)
        if self.source.options.comment is not None or not are_marked.any():
            return np.zeros(len(rows), bool)
        has_breaks = pc.match_substring_regex(
            self.text.take(to_arrow(rows)).view(pa.large_binary()), r"\n.|\r[^\n]"
        )
        return are_marked & ~flags_of(has_breaks)

    def _doubt_comments_like_rows(self, rows: Array, has_fields: Array) -> None:
        """`#ff0000,12` among rows of three fields may be one that was cut short."""
        if self.layout.delimiter == SPACES:  # where every comment has fields
            has_fields = self.seconds[rows] != ord(self.delimiter)
        if not has_fields.all():
            self.findings.signs.add(Sign.COMMENTS)
        elif len(rows):
            message = f"{self.rows.shown(rows[0])} {_COMMENT_OR_RAGGED}"
            self.findings.doubts[Doubt.RAGGED] = BadDataError(message, int(self.rows.offsets[rows[0]]))

    def _evened(self, row: int) -> bytes:
        """A row that seems ragged may have only spaces that are not ASCII."""
        record, width = self.rows.record(row), len(self.layout.names)
        if not record.width:
            return self.delimiter * (width - 1) + b"\n"
        if not record.width <= width <= len(record.cells):
            found = "1 field" if len(record.cells) == 1 else f"{len(record.cells)} fields"
            message = (
                f"{self.rows.shown(row)} has {found} where the file has {width} ({self.layout.describe()})"
            )
            raise BadDataError(f"{message}; {self._advice(row, record)}", record.start)
        spare = joined(self.rows.masked[row : row + 1]).split(self.delimiter, width)[-1]
        return joined(self.text[row : row + 1])[: -len(spare) - 1] + b"\n"

    def _advice(self, row: int, record: Record) -> str:
        line, dialect = joined(self.text[row : row + 1]), self.parser.dialect
        if mark := next((mark for mark in ("#", "//", "%", "--") if line.startswith(mark.encode())), None):
            return f"if it is a comment, say --comment={quoted(mark)}"
        if not dialect.escape and (b"\\" + self.delimiter in line or line.rstrip(b"\r\n").endswith(b"\\")):
            return "if a backslash escapes the byte after it, say --quote none --escape '\\'"
        if dialect.quote and line.count(self.delimiter) + 1 == len(self.layout.names):
            return "if quotes are plain text in this file, say --quote none"
        if self.layout.headed and not record.start and record.width > len(self.layout.names):
            return (
                "if the header lacks a name, say --header and name every column with --columns; "
                "if not, mend or remove the row, or name another separator with --delimiter"
            )
        return "mend or remove the row; --delimiter names another separator"

    def _doubt_rows_like_comments(self) -> None:
        """#ff0000 is data, unless the table has comments too. `# see, too` reads both ways."""
        marked = np.flatnonzero(self.keep & (self.firsts == ord(COMMENT)))
        is_worded = self.seconds[marked] == ord(" ")
        for row in np.concatenate([marked[is_worded], marked[~is_worded]]):
            if not self._repeats_header(row):
                message = f"{self.rows.shown(row)} {_COMMENT_OR_ROW}"
                self.findings.doubts[Doubt.COMMENT] = BadDataError(message, int(self.rows.offsets[row]))
                if self.seconds[row] == ord(" "):
                    self.findings.signs.add(Sign.COMMENTS)
                return
            self.keep[row] = False

    def _repeats_header(self, row: int) -> bool:
        names = [caseless(name.lstrip("#")) for name in self.layout.names]
        cells = [caseless(cell.lstrip("#")) for cell in self.rows.record(row).cells[: len(names)]]
        return self.layout.headed and len(names) > 1 and cells == names

    def _drop_blanks_and_headers(self) -> None:
        names = [caseless(name) for name in self.layout.names]
        is_padded = text_arrays.is_among(self.firsts, b" " + self.parser.dialect.quote)
        could_open = _could_open(names)
        could_open[list(self.delimiter + self.parser.dialect.quote)] = True
        suspects = np.flatnonzero(self.keep & could_open.take(np.where(is_padded, self.seconds, self.firsts)))
        if len(suspects):
            suspects = suspects[_is_among(self._cells(suspects, 1)[0], ["", *names])]
        if not len(suspects):
            return
        cells = self._cells(suspects, len(names))
        is_blank = np.all([_is_among(column, [""]) for column in cells], axis=0)
        spellings = [
            [name, ""] if name == f"column{place}" else [name] for place, name in enumerate(names, 1)
        ]
        is_header = np.all(list(map(_is_among, cells, spellings)), axis=0)
        if self.layout.headed:
            are_names = np.all([_is_among(column, names) for column in cells], axis=0)
            self._refuse_reordered_headers(suspects[are_names & ~is_header], names)
        # Among words, a lone name or a row of single letters may well be data.
        are_words = all(reading.family == Family.TEXT for reading in self.source.readings.values())
        could_be_data = are_words and (len(names) == 1 or all(len(name) == 1 for name in names))
        if could_be_data and self.source.options.header is None and is_header.any():
            message = f"this row ({quoted(', '.join(names))}) may be data or a repeated header"
            advice = "remove it, or say --header or --no-header to count it as data"
            raise BadDataError(f"{message}; {advice}", int(self.rows.offsets[suspects[is_header.argmax()]]))
        drops_headers = self.source.options.header is not False and not could_be_data
        self.keep[suspects[is_blank | (is_header & drops_headers)]] = False

    def _cells(self, rows: Array, width: int) -> list[pa.Array]:
        """The first columns of some rows. Arrow skips an empty line, so each is given one more field."""
        lines = pc.ascii_rtrim(self.text.take(to_arrow(rows)), "\r\n")
        marks = text_arrays.pieces(self.delimiter + b".\n", np.array([0, 3, 3]))
        parser = Parser(self.parser.dialect, self.parser.width + 1, self.parser.options)
        columns = parser.as_text(joined(pc.binary_join_element_wise(lines, marks[0], marks[1])), range(width))
        if columns is None:
            raise BadDataError("its quotes and separators do not make rows", int(self.rows.offsets[rows[0]]))
        return list(columns.values())

    def _refuse_reordered_headers(self, rows: Array, names: list[str]) -> None:
        for row in rows:
            record = self.rows.record(row)
            if sorted(map(caseless, record.cells[: len(names)])) == sorted(names):
                message = f"this row ({record}) looks like a header with the columns in another order"
                raise BadDataError(f"{message}; give each part a file", record.start)


def _without_empty_fields(masked: pa.Array, dialect: Dialect) -> pa.Array:
    """Rows without the empty fields at their ends, be they bare or in quotes."""
    cores = pc.ascii_rtrim(masked, dialect.delimiter + b" \t\r\n").view(pa.large_binary())
    quote = bytes(mark | MASK for mark in dialect.quote)
    if quote and flags_of(pc.ends_with(cores, 2 * quote)).any():
        empty = rf"\x{quote.hex()}" * 2
        field = rf"\x{dialect.delimiter.hex()} *(?:{empty})?"
        cores = pc.replace_substring_regex(
            cores, f"(?:^{empty}|{field})(?:{field})*$", "", max_replacements=1
        )
    return cores.view(TEXT)


def _could_open(folded: list[str]) -> Array:
    """For each byte, whether a cell that starts with it could be blank or one of these names."""
    could_open = np.ones(256, bool)
    could_open[ord("#") : 128] = False
    could_open[list("".join(name[:1] + name[:1].upper() for name in folded).encode())] = True
    return could_open


def _is_among(cells: pa.Array, folded: list[str]) -> Array:
    offsets, content = parts_of(cells)
    is_among: Array = offsets[1:] == offsets[:-1]
    if len(content):
        is_among |= _could_open(folded).take(content.take(offsets[:-1], mode="clip"))
    if is_among.any():
        suspects = cells.filter(to_arrow(is_among))
        if not is_utf8(suspects):  # as a header is read
            decoded = [cell.decode(errors="replace") for cell in suspects.view(pa.large_binary()).to_pylist()]
            suspects = text_from(decoded)
        # Where files were joined, a byte order mark hides the quotes of a header's first name from Arrow.
        trimmed = pc.utf8_trim_whitespace(pc.replace_substring_regex(suspects, '^\ufeff"?([^"]*)"?$', r"\1"))
        is_among[is_among] = flags_of(pc.is_in(pc.utf8_lower(trimmed), text_from(folded)))
    return is_among
