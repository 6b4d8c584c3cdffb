"""Guesses from the first rows of a file: which mark separates fields, and which rows could be data."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from joincount_udfs.model.report import BadDataError
from joincount_udfs.read.csv.records import Record
from joincount_udfs.read.spelling.spellings import USUAL_NULLS

DELIMITERS = {b"\x01": "Ctrl-A", b"\t": "tab", b";": "semicolon", b"|": "bar", b",": "comma", b" ": "spaces"}
FIGURE = re.compile(
    r"[-+(]?[$€£]?[.,]?\d[\d.,:/+\-eETZ' )%]*(?:[AP]M|UTC)?|[-+]?inf(?:inity)?", re.IGNORECASE
)
_NULLS = {null.lower() for null in USUAL_NULLS}


def possible_delimiters(head: bytes) -> list[bytes]:
    """Those that occur, and one that does not, which stands for a single column."""
    absent = [delimiter for delimiter in DELIMITERS if delimiter not in head]
    return [delimiter for delimiter in DELIMITERS if delimiter not in absent[1:]]


def is_word(cell: str) -> bool:
    return cell.lower() not in _NULLS and not FIGURE.fullmatch(cell)


def has_figure(row: Record) -> bool:
    return any(FIGURE.fullmatch(cell) for cell in row.cells)


def fits_column(cell: str, place: int, rows: Sequence[Record]) -> bool:
    """Whether the cell could be one more value of the column that `rows` have at `place`."""
    below = [row.cells[place] for row in rows if place < len(row.cells)]
    words, figures = sum(map(is_word, below)), sum(bool(FIGURE.fullmatch(other)) for other in below)
    return not is_word(cell) or words >= figures


def could_be_data(row: Record, below: Sequence[Record]) -> bool:
    return all(fits_column(cell, place, below) for place, cell in enumerate(row.cells))


def likely_delimiter(readings: dict[bytes, list[Record]]) -> bytes:
    def length(rows: Iterable[Record]) -> int:
        return sum(row.end - row.start for row in rows)

    def share_split(delimiter: bytes) -> float:
        """In bytes, since a wrong delimiter makes a row of each line inside quotes."""
        rows = readings[delimiter]
        width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
        even = length(row for row in rows if len(row.cells) == width)
        return even / max(map(length, readings.values())) if width > 1 else 0

    shares = {delimiter: share_split(delimiter) for delimiter in readings}
    marks = [delimiter for delimiter in readings if delimiter != b" " and shares[delimiter] >= 0.5]
    if not marks:
        # A lone column of times has a space in every row, and is still one column.
        rows = readings.get(b" ", [])
        are_times = all(len(row.cells) == 2 and ":" in row.cells[1] for row in rows)
        return b" " if shares.get(b" ", 0) >= 0.5 and not are_times else next(iter(readings))
    best = max(marks, key=lambda delimiter: shares[delimiter])
    if best not in (b"\x01", b"\t") and b"," in marks and len(marks) > 1 and shares[marks[0]] == shares[b","]:
        cells = [cell for row in readings[marks[0]] for cell in row.cells if "," in cell]
        if not all(FIGURE.fullmatch(cell) and cell.count(",") == 1 for cell in cells):
            message = f"fields could end at a comma or at a {DELIMITERS[marks[0]]}; --delimiter says which"
            raise BadDataError(message, readings[best][0].start)
    return best


def has_row_names(header: Record, below: Sequence[Record], delimiter: bytes) -> bool:
    """R's write.table starts each row with a name in quotes, and leaves that column out of the header."""
    are_longer = all(len(row.cells) == len(header.cells) + 1 and row.are_quoted[0] for row in below)
    are_distinct = len({row.cells[0] for row in below}) == len(below)
    quotes_everything = delimiter != b" " and all(all(row.are_quoted) for row in below)
    is_padded = not any(row.cells[-1] for row in below)
    return all(header.are_quoted) and are_longer and are_distinct and not quotes_everything and not is_padded
