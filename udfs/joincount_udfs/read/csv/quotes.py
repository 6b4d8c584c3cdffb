"""Which quotes open and close fields, and the same rows in the standard form that Arrow reads.

A field is quoted if it starts and ends with a quote, spaces aside. Any other quote is text, as in `7" nail`
and `"Heroes" (2006)`. In the standard form there are no spaces round quotes, and a quote inside them is
doubled. No line is added or removed, so a row keeps its line number.
"""

from typing import NamedTuple

import numpy as np

from joincount_udfs.model.arrays import Array, flags_of, pc
from joincount_udfs.read.csv import text_arrays
from joincount_udfs.read.csv.text_arrays import bytes_of, is_among

SPACES = b" "  # as a delimiter, any run of spaces and tabs
MASK = 0x80  # the bit that turns a separator into some other byte
_NOWHERE = np.empty(0, np.intp)


class Dialect(NamedTuple):
    """An empty mark is one that is not in use."""

    delimiter: bytes
    quote: bytes = b'"'
    escape: bytes = b""  # inside quotes; or, where there are none, before a delimiter or a line break
    comment: bytes = b""

    @property
    def standard(self) -> "Dialect":
        delimiter = b"\t" if self.delimiter == SPACES else self.delimiter
        return self._replace(delimiter=delimiter, escape=b"" if self.quote else self.escape)

    @property
    def separators(self) -> bytes:
        return b"\r\n" + (b" \t" if self.delimiter == SPACES else self.delimiter)

    @property
    def pads(self) -> bytes:
        return bytes(pad for pad in b" \t" if pad not in self.separators)


class Spans(NamedTuple):
    """The stretches of some text in which separators are plain text."""

    opens: Array = _NOWHERE  # the first byte of each
    closes: Array = _NOWHERE  # the last byte of each; an unclosed one has none
    worded: Array = _NOWHERE  # those that are only the start of their field, as in "Heroes" (2006)
    padding: Array = _NOWHERE  # the bytes between spans and their separators
    malformed: int | None = (
        None  # the start of the first one that ends inside its field, and holds a separator
    )
    has_strays: bool = False  # some quote is outside them all
    has_doubled: bool = False  # some quote inside them is written twice

    def mask(self, length: int) -> Array:
        """For each byte of the text, whether a span holds it. One more flag at the end is false."""
        bounds = np.full(2 * len(self.opens) + 2, length)
        bounds[1:-1:2], bounds[2 : 2 * len(self.closes) + 2 : 2] = self.opens, self.closes + 1
        bounds[0], bounds[-1] = 0, length + 1
        is_inside = np.zeros(len(bounds) - 1, bool)
        is_inside[1::2] = True
        return is_inside.repeat(np.diff(bounds))


class Quoted:
    """Text that starts outside quotes, as one dialect reads it."""

    def __init__(self, data: bytes, dialect: Dialect) -> None:
        self.data, self.dialect = data, dialect
        self.escapes = _escapes(data, dialect)
        if not dialect.quote:
            is_cut = len(self.escapes) and self.escapes[-1] == len(data) - 2 and data[-1:] in b"\r\n"
            self.spans = Spans(self.escapes, self.escapes[: -1 if is_cut else None] + 1)
        elif dialect.quote in data:
            self.spans = self._spans_outside_comments()
        else:
            self.spans = Spans()
        self.length = self._closed_length()  # of the records that are whole and well formed

    def _spans_outside_comments(self) -> Spans:
        """A quote in a comment is text, but a line inside quotes is no comment."""
        quotes = _unescaped_quotes(self.data, self.dialect, self.escapes)
        if not self.dialect.comment or self.dialect.comment not in self.data:
            return self._spans(quotes)
        offsets = text_arrays.line_offsets(self.data)
        is_marked = flags_of(pc.starts_with(text_arrays.pieces(self.data, offsets), self.dialect.comment))
        lines = offsets.searchsorted(quotes, "right") - 1
        in_comment = is_marked[lines]
        while True:  # each round is right at least as far as the first quote about which the last was wrong
            spans = self._spans(quotes[~in_comment])
            found = is_marked[lines] & ~spans.mask(len(self.data))[offsets[lines] - 1]
            if np.array_equal(found, in_comment):
                return spans
            in_comment = found

    def _spans(self, quotes: Array) -> Spans:
        text, opens, closes = bytes_of(self.data), quotes[0::2], quotes[1::2]
        edges = self.dialect.separators + self.dialect.quote
        before, after = text.take(opens - 1, mode="clip"), text.take(closes + 1, mode="clip")
        are_at_edges = is_among(before, edges).all() and is_among(after, edges).all()
        if len(quotes) and (len(self.escapes) or not are_at_edges):
            return _irregular_spans(self.data, quotes, self.dialect)
        return Spans(opens, closes, has_doubled=bool((before[1:] == ord(self.dialect.quote)).any()))

    def _closed_length(self) -> int:
        opens, closes, place = self.spans.opens, self.spans.closes, self.spans.malformed
        if place is None and len(opens) == len(closes):
            return len(self.data)
        place = int(opens[-1]) if place is None else place
        while True:
            end = max(self.data.rfind(b"\n", 0, place), -1)
            end = max(self.data.rfind(b"\r", end + 1, place), end)
            span = int(closes.searchsorted(end))
            if end < 0 or opens[span] > end:
                return end + 1
            place = int(opens[span])

    def masked(self) -> bytes:
        """The text with no separator left inside a span, and nothing moved."""
        if not len(self.spans.opens):
            return self.data
        masked = self.spans.mask(len(self.data))[:-1].view(np.uint8)
        masked *= MASK
        masked |= bytes_of(self.data)
        return bytes(masked.data)

    def are_inside(self, places: Array) -> Array:
        return self.spans.mask(len(self.data))[places] if len(places) else np.zeros(0, bool)

    def standard(self) -> bytes:
        """The first `length` bytes, in `dialect.standard`."""
        if self.dialect.delimiter == SPACES:
            data = _squeezed(self.data[: self.length], self.masked()[: self.length])
            return Quoted(data, self.dialect._replace(delimiter=b"\t")).standard()
        if not self.dialect.quote:
            return self._with_lone_escapes_doubled()
        spans = self.spans
        escapes = self.escapes[self.are_inside(self.escapes)]
        if not (len(escapes) or len(spans.padding) or len(spans.worded)):
            return self.data[: self.length]
        text, quote = bytes_of(self.data)[: self.length].copy(), ord(self.dialect.quote)
        escapes = escapes[escapes < self.length]
        precedes_quote = text[escapes + 1] == quote
        text[escapes[precedes_quote]] = quote
        dropped = np.concatenate([spans.padding[spans.padding < self.length], escapes[~precedes_quote]])
        # Arrow lets a field go on after its closing quote, so two more at each end keep the word's own.
        ends = np.concatenate([spans.opens[spans.worded], spans.closes[spans.worded]])
        ends = ends[ends < self.length].repeat(2)
        if len(ends):
            ends -= np.sort(dropped).searchsorted(ends)
        return bytes(np.insert(np.delete(text, dropped), ends, quote).data)

    def _with_lone_escapes_doubled(self) -> bytes:
        """Arrow drops every escape, and would turn the null \\N into N."""
        if not self.dialect.escape or self.dialect.escape not in self.data:
            return self.data[: self.length]
        text = bytes_of(self.data)[: self.length]
        marks = np.flatnonzero(text == ord(self.dialect.escape))
        return bytes(np.insert(text, marks[~self.are_inside(marks)], ord(self.dialect.escape)).data)


def _escapes(data: bytes, dialect: Dialect) -> Array:
    """Where an escape takes the meaning from the byte after it. In a run of them, every other one does."""
    if not dialect.escape or dialect.escape not in data:
        return _NOWHERE
    text = bytes_of(data)
    marks = np.flatnonzero(text[:-1] == ord(dialect.escape))
    run_starts = np.maximum.accumulate(np.where(np.diff(marks, prepend=-2) > 1, marks, 0))
    marks = marks[(marks - run_starts) % 2 == 0]
    escapes: Array = marks[is_among(text[marks + 1], dialect.escape + (dialect.quote or dialect.separators))]
    return escapes


def _unescaped_quotes(data: bytes, dialect: Dialect, escapes: Array) -> Array:
    is_quote = bytes_of(data) == ord(dialect.quote)
    is_quote[escapes + 1] = False
    return np.flatnonzero(is_quote)


class _Runs:
    """Quotes that stand side by side, and whether each run could start or end a field."""

    def __init__(self, data: bytes, quotes: Array, dialect: Dialect) -> None:
        is_apart = np.diff(quotes, prepend=-2, append=-2) != 1
        self.firsts, self.lasts = quotes[is_apart[:-1]], quotes[is_apart[1:]]
        self.is_odd = (self.lasts - self.firsts) & 1 == 0
        text, self.before, self.after = bytes_of(data), self.firsts - 1, self.lasts + 1
        if is_among(text.take(self.before, mode="clip"), dialect.pads).any():
            self.before -= text_arrays.trailing(
                text_arrays.pieces(data, np.append(0, self.firsts)), dialect.pads
            )
        if is_among(text.take(self.after, mode="clip"), dialect.pads).any():
            following = text_arrays.pieces(data, np.append(self.after, len(data)))
            self.after += text_arrays.leading(following, dialect.pads)
        self.at_start = is_among(text.take(self.before, mode="clip"), dialect.separators) | (self.before < 0)
        self.at_end = is_among(text.take(self.after, mode="clip"), dialect.separators) | (
            self.after == len(data)
        )


def _irregular_spans(data: bytes, quotes: Array, dialect: Dialect) -> Spans:
    """An even run of quotes changes nothing. An odd one at the start of a field opens or closes a span. After
    any other odd one the text is outside, for it either closed a span or was an inch mark.
    """
    runs = _Runs(data, quotes, dialect)
    turns = np.cumsum(runs.is_odd & runs.at_start)
    turns -= np.maximum.accumulate(turns * (runs.is_odd & ~runs.at_start))
    ends_inside = (turns & 1).astype(bool)
    starts_inside = np.append(False, ends_inside[:-1])
    is_opening = runs.at_start & ~starts_inside
    is_closing = (starts_inside | is_opening) & ~ends_inside
    opening, closing = np.flatnonzero(is_opening), np.flatnonzero(is_closing)
    opens, closes, ends_field = runs.firsts[opening], runs.lasts[closing], runs.at_end[closing]
    worded, malformed = np.flatnonzero(~ends_field), None
    if len(worded):
        separators = np.flatnonzero(is_among(bytes_of(data), dialect.separators))
        hides = separators.searchsorted(opens[worded]) != separators.searchsorted(closes[worded])
        malformed = int(opens[worded[hides.argmax()]]) if hides.any() else None
    closing = closing[ends_field]
    padding = [_between(runs.before[opening], opens), _between(runs.lasts[closing], runs.after[closing])]
    is_stray = ~(starts_inside | is_opening)
    has_doubled = int((runs.lasts - runs.firsts + 1)[~is_stray].sum()) > len(opens) + len(closes)
    return Spans(opens, closes, worded, np.concatenate(padding), malformed, bool(is_stray.any()), has_doubled)


def _between(lows: Array, highs: Array) -> Array:
    """Every number that is strictly between one of `lows` and the same one of `highs`."""
    counts = highs - lows - 1
    ends = np.cumsum(counts)
    numbers: Array = np.repeat(highs - ends, counts) + np.arange(ends[-1] if len(ends) else 0)
    return numbers


def _squeezed(data: bytes, masked: bytes) -> bytes:
    """One tab for each run of spaces between two fields."""
    bare = bytes_of(masked)
    is_space = (bare == ord(" ")) | (bare == ord("\t"))
    keep = ~is_space
    keep[1:] |= keep[:-1] & (bare[:-1] != ord("\n")) & (bare[:-1] != ord("\r"))
    return bytes(np.where(is_space, np.uint8(ord("\t")), bytes_of(data))[keep].data)


def first_record_start(data: bytes, dialect: Dialect) -> int | None:
    """A guess, for text that starts at a line which may be inside quotes. None if no record starts in it.

    The first quote that is at only one edge of a field tells: it opens, or it closes.
    """
    if not dialect.quote or dialect.quote not in data:
        return 0
    quotes = _unescaped_quotes(data, dialect, _escapes(data, dialect))
    if not len(quotes):
        return 0
    runs = _Runs(data, quotes, dialect)
    at_start, at_end = runs.at_start[runs.is_odd], runs.at_end[runs.is_odd]
    telling = np.flatnonzero(at_start != at_end)
    if not len(telling) or bool(at_end[telling[0]]) == bool(telling[0] % 2):
        return 0
    end = text_arrays.line_at(Quoted(dialect.quote + b"." + data, dialect).masked())[1] - 2
    return end if end < len(data) else None
