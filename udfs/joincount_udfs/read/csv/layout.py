"""The top of a CSV file: its delimiter, its header and where its data starts."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from joincount_udfs.model.datatypes import CsvOptions, Family, Source, caseless
from joincount_udfs.model.errors import unknown_column
from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv import sniffing
from joincount_udfs.read.csv.escaping import choose_escape
from joincount_udfs.read.csv.header import (
    PLACEHOLDERS,
    Layout,
    Top,
    TopRows,
    are_in_place,
    are_letters,
    bare_names,
    could_be_header,
    find_header,
    headed_layout,
    not_the_header,
)
from joincount_udfs.read.csv.records import Record, not_in_encoding, records, unclosed
from joincount_udfs.read.csv.sniffing import could_be_data, has_figure, is_word
from joincount_udfs.read.csv.text_arrays import line_at

HEADER_SEARCH_ROWS = 100
BOM = b"\xef\xbb\xbf"
COMMENT = b"#"  # unless the user names another mark
_GZIP = b"\x1f\x8b"
_FIGURES_ROW = re.compile(rb"-?\d[\d.:eT+-]*([\t,])-?\d[\d.:eT+-]*(?:\1-?\d[\d.:eT+-]*)*")
_SEP_LINE = re.compile(rb'"?sep=([ -~\t])"?[,;\t ]*(?:\r\n|\n|\r|\Z)', re.IGNORECASE)
_FIGURE = re.compile(rb'"?-?\d[\d.: -]*"?$')
# What a BED file tells a genome browser, above its rows and perhaps among comments.
_BED_HEADING = re.compile(
    rb"(?:(?:#.*\n|\r?\n)*+(?:track \w+=|browser (?:position \S+:|(?:hide|pack|dense|full|squish) )).*\n)++"
)
_LONGEST_PLAIN_LINE = 1 << 16
_LONGEST_HELD_LINE = 1 << 20


def find_layout(head: bytes, source: Source, given: frozenset[str]) -> Top | None:
    """For the file that starts with `head`; None if it is blank. `given` columns come from folder names."""
    options, needed = source.options, frozenset(source.readings) - given
    start = len(BOM) if head.startswith(BOM) else 0
    for _ in range(options.skip_rows):
        if head and start == len(head):
            raise BadDataError(f"it has fewer lines than --skip-rows {options.skip_rows} would skip")
        start = _line_at(head, start)[1]
    if heading := _BED_HEADING.match(head, start):
        start = heading.end()
    if start == len(head):
        return None
    if sep := _SEP_LINE.match(head, start):
        source = source._replace(options=options._replace(delimiter=options.delimiter or sep[1].decode()))
        start = sep.end()
    if head.startswith(_GZIP):
        raise BadDataError("it is compressed with gzip; end its name in .gz, or pipe it through zcat")
    if b"\0" in head[:256]:
        raise BadDataError("this is not text, or not in the stated encoding; --encoding names another")
    try:
        return _layout_with_comments(head, start, needed, source)
    except BadDataError as error:
        line = _line_at(head, start if error.position is None else error.position)[0]
        if (text := line.decode(errors="replace")).encode() != line and not all(map(str.isascii, needed)):
            raise BadDataError(not_in_encoding(text, options.encoding), error.position) from None
        raise


def _layout_with_comments(head: bytes, start: int, needed: frozenset[str], source: Source) -> Top | None:
    """Lines at the top that start with # may be comments, of which the last may be the header; or data."""
    stated = source.options.comment
    mark = COMMENT if stated is None else stated.encode()
    marked, below = [], start
    while mark and below < len(head) and (head.startswith(mark, below) or head[below] in b"\r\n"):
        line, end = _line_at(head, below)
        marked += [(line, below)] if line else []
        below = end
    if not marked:
        return _layout(head, start, needed, source)
    readings = _readings(head, below, source)
    found = find_header(readings, needed, source.options) if readings and needed else None
    if found and found.layout.delimiter in head[below : found.body]:
        return _below_ruler(head, found, source)._replace(has_comments=True)
    last, place = marked[-1]
    for line in (last, last.lstrip(mark)) if len(last) < _LONGEST_PLAIN_LINE else ():
        for delimiter, header in _headers_in(line, needed, source.options):
            rows = readings.get(delimiter, [])
            if not rows or rows[0].width <= len(header.cells) <= len(rows[0].cells):
                layout = headed_layout(delimiter, header._replace(start=place), rows, needed)
                if not (found and len(layout.names) == 1) and not source.options.columns:
                    return Top(layout, below, has_comments=len(marked) > 1)
    if stated is None and not found and _could_be_rows(marked, readings):
        return _layout(head, start, needed, source)
    top = _layout(head, below, needed, source)
    return top._replace(has_comments=True) if top else None


def _could_be_rows(marked: list[tuple[bytes, int]], readings: TopRows) -> bool:
    """As in a file of colours or hashtags."""
    if not readings:
        return any(not line.startswith((b"# ", b"##")) for line, _ in marked)
    delimiter = sniffing.likely_delimiter(readings)
    width = readings[delimiter][0].width
    if delimiter == b" " or width == 1:
        return any(len(line.split()) == width and not line.startswith((b"# ", b"##")) for line, _ in marked)
    are_short_rows = all(
        line[1:2] not in b"# " and any(map(_FIGURE.match, line.split(delimiter)[1:])) for line, _ in marked
    )
    return are_short_rows or any(
        line.count(delimiter) + 1 >= width and not line.startswith(b"##") for line, _ in marked
    )


def _layout(head: bytes, start: int, needed: frozenset[str], source: Source) -> Top | None:
    options = source.options
    line, end = _line_at(head, start)
    if layout := _plain_layout(line, needed, options, source.headers):
        if not layout.headed:
            return Top(layout, start)
        following = _line_at(head, end)[0]
        has_row_names = line[:1] == b'"' and following.count(layout.delimiter) > line.count(layout.delimiter)
        has_letters = are_letters(needed, len(layout.names)) and not are_in_place(layout.names)
        labels_figures = any(map(_FIGURE.match, following.split(layout.delimiter)))
        may_be_data = has_letters and not (labels_figures and PLACEHOLDERS.isdisjoint(layout.names))
        if not (has_row_names or may_be_data):
            return _below_ruler(head, Top(layout, end), source)
    readings = _readings(head, start, source)
    if not readings:
        text = choose_escape(head[start:], _delimiters(head, options)[0], source).best
        if text.length < len(text.data):
            raise BadDataError(unclosed(text.data[text.length :], text.dialect), start + text.length)
        return None
    if options.columns:
        return _named_by_option(head, start, readings, needed, source)
    if found := find_header(readings, needed, options):
        return _below_ruler(head, found, source)
    delimiter = sniffing.likely_delimiter(readings)
    rows = readings[delimiter]
    if options.header or (options.header is None and could_be_header(rows, source)):
        raise not_the_header(rows, needed, source)
    names = bare_names(len(rows[0].cells), max(row.width for row in rows), needed, source.headers)
    if needed == {"a"} and not source.headers and not has_figure(rows[0]):
        _refuse_spaces_in_one_column(delimiter, rows[0], options)
    if not source.headers:
        _refuse_escaped_delimiters(rows, options)
    if missing := needed - set(map(caseless, names)):
        message = unknown_column(source.name, missing, names)
        reason = f"since the first row ({rows[0]}) is data, not a header; --columns names them"
        raise BadDataError(f"{message}, {reason}", rows[0].start)
    return Top(Layout(delimiter, names, False), start)


def _named_by_option(
    head: bytes, start: int, readings: TopRows, needed: frozenset[str], source: Source
) -> Top:
    """The names are those of the first columns. Any others are named by their place."""
    options, delimiter = source.options, sniffing.likely_delimiter(readings)
    first, *below = readings[delimiter]
    is_header = options.header
    if is_header is None:
        stated, cells = list(map(caseless, options.columns)), list(map(caseless, first.cells))
        is_header = cells[: len(stated)] == stated
        looks_like_one = all(map(is_word, first.cells[: first.width])) and not could_be_data(first, below)
        if not is_header and (looks_like_one or len(set(stated) & set(cells)) > 1):
            raise BadDataError(
                f"this row ({first}) looks like a header; --header replaces it with the names of --columns, "
                "and --no-header reads it as data",
                first.start,
            )
    rows = below if is_header and below else [first, *below]
    if len(options.columns) > len(rows[0].cells):
        message = f"--columns gives {len(options.columns)} names, and this row ({rows[0]}) has fewer fields"
        raise BadDataError(f"{message}; --t1-columns and --t2-columns each apply to one table", rows[0].start)
    if len(options.columns) == 1 and needed <= {caseless(options.columns[0])}:
        _refuse_spaces_in_one_column(delimiter, rows[0], options)
    if not is_header:
        _refuse_escaped_delimiters(rows, options)
    width = min(len(rows[0].cells), max(row.width for row in rows))
    names = options.columns + tuple(f"column{place + 1}" for place in range(len(options.columns), width))
    if missing := needed - set(map(caseless, names)):
        raise BadDataError(f"{unknown_column(source.name, missing, names)}, as --columns names them")
    top = Top(Layout(delimiter, names, is_header), first.end if is_header else start)
    return _below_ruler(head, top, source) if is_header else top


def _refuse_spaces_in_one_column(delimiter: bytes, row: Record, options: CsvOptions) -> None:
    """Where only the first column is known of, New York may be one value or two."""
    if delimiter == b" " and not options.delimiter and row.width > 1:
        raise BadDataError(
            f"this row ({row}) may be one value with spaces, or several; "
            "--delimiter tab reads it as one, and --delimiter space as several",
            row.start,
        )


def _refuse_escaped_delimiters(rows: list[Record], options: CsvOptions) -> None:
    """With no header to give the width, a delimiter that every row escapes would pass for one more column."""

    def has_one(row: Record) -> bool:
        cells = zip(row.cells[:-1], row.are_quoted, strict=False)
        return any(cell.endswith("\\") and not is_quoted for cell, is_quoted in cells)

    if options.escape is None and all(map(has_one, rows)):
        raise BadDataError(
            f"this row ({rows[0]}) has a backslash before a delimiter; --quote none --escape '\\' reads the "
            "two as part of a value, and --escape none as the end of one",
            rows[0].start,
        )


def _below_ruler(head: bytes, top: Top, source: Source) -> Top:
    """Database shells and Markdown draw a line under the header."""
    delimiter = top.layout.delimiter
    line, end = _line_at(head, top.body)
    if b"-" not in line or line.strip(b"-+:|,; \t"):
        return top
    # Among text, a row of dashes is data, unless it is drawn to the header's measure.
    are_text = all(reading.family == Family.TEXT for reading in source.readings.values())
    if b"--" not in line:  # under names of one letter
        may_be_values = are_text or len(top.layout.names) == 1 or "-" in source.options.null
        is_to_measure = line == delimiter.join(b"-" * len(name) for name in top.layout.names)
        return top._replace(body=end) if is_to_measure and not may_be_values else top
    if not are_text or delimiter in (b"|", b" "):
        return top._replace(body=end)
    header = head[: top.body].splitlines()[-1].removeprefix(BOM)
    drawn, named = ([len(cell) for cell in text.split(delimiter)] for text in (line, header))
    return top._replace(body=end) if drawn == named or len(drawn) != len(named) else top


def _line_at(head: bytes, start: int) -> tuple[bytes, int]:
    """The line, or the start of a very long one, and where the next starts."""
    stop, end = line_at(head, start)
    return head[start : min(stop, start + _LONGEST_HELD_LINE)], end


def _plain_layout(
    line: bytes, needed: frozenset[str], options: CsvOptions, headers: tuple[tuple[str, ...], ...]
) -> Layout | None:
    """The layout when the first line settles it, which keeps thousands of small files cheap."""
    if options.columns or len(line) >= _LONGEST_PLAIN_LINE:
        return None
    figures = _FIGURES_ROW.fullmatch(line)
    if figures and not options.header and options.delimiter in (None, figures[1].decode()):
        return _bare_layout(figures[1], line.count(figures[1]) + 1, needed, headers)
    return _header_layout(line, needed, options) if options.header is not False else None


@lru_cache(maxsize=64)
def _bare_layout(
    delimiter: bytes, width: int, needed: frozenset[str], headers: tuple[tuple[str, ...], ...]
) -> Layout | None:
    names = bare_names(width, width, needed, headers)
    return Layout(delimiter, names, False) if needed <= set(map(caseless, names)) else None


@lru_cache(maxsize=64)
def _header_layout(line: bytes, needed: frozenset[str], options: CsvOptions) -> Layout | None:
    for delimiter, header in _headers_in(line, needed, options):
        if len(header.cells) > 1 and all(map(is_word, header.cells)) and delimiter != b" ":
            return headed_layout(delimiter, header, [], needed)
    return None


def _headers_in(line: bytes, needed: frozenset[str], options: CsvOptions) -> Iterator[tuple[bytes, Record]]:
    """The line under each delimiter that gives it the needed names. If none is needed, any words will do."""
    source = Source("", {}, {}, options._replace(comment=""))
    delimiters = sorted(_delimiters(line, options), key=lambda delimiter: delimiter not in line)
    for delimiter in delimiters if options.header is not False and (needed or options.header) else ():
        for row in _rows(line, delimiter, 0, source):
            if needed <= set(map(caseless, row.cells)):
                yield delimiter, row


def _delimiters(head: bytes, options: CsvOptions) -> list[bytes]:
    return [options.delimiter.encode()] if options.delimiter else sniffing.possible_delimiters(head)


def _readings(head: bytes, start: int, source: Source) -> TopRows:
    """Under a wrong delimiter quotes may seem unclosed, or a row too wide. The rows end there."""
    found: TopRows = {delimiter: [] for delimiter in _delimiters(head, source.options)}
    too_wide = None
    for delimiter, rows in found.items():
        try:
            rows.extend(_rows(head, delimiter, start, source))
        except BadDataError as error:
            too_wide = BadDataError(error.message, start + (error.position or 0))
    if too_wide and all(len(row.cells) == 1 for rows in found.values() for row in rows):
        raise too_wide
    if not all(found.values()) and not head[start:].strip(b' \r\n"' + b"".join(found)):
        return {}
    return {delimiter: rows for delimiter, rows in found.items() if rows}


def _rows(head: bytes, delimiter: bytes, start: int, source: Source) -> Iterator[Record]:
    text = choose_escape(head[start:], delimiter, source).best
    comment = text.dialect.comment
    filled = (
        row
        for row in records(text)
        if row.width and not (comment and head.startswith(comment, start + row.start))
    )
    for row in islice(filled, HEADER_SEARCH_ROWS):
        if "".join(row.cells).strip(",;|"):
            yield row._replace(start=row.start + start, end=row.end + start)
