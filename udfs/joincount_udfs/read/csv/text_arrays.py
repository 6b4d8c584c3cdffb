"""Bytes of CSV as NumPy and Arrow arrays, so that kernels can work on all of its lines at once."""

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import Array, binary_of, parts_of, pc, to_arrow


def bytes_of(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def is_among(text: Array, wanted: bytes) -> Array:
    found = np.zeros(len(text), bool)
    for byte in wanted:  # there are few, and a look-up table is slower
        found |= text == byte
    return found


def line_ends(data: bytes) -> Array:
    """For each byte, whether it is the last of a line end."""
    text = bytes_of(data)
    feeds: Array = text == ord("\n")
    if b"\r" in data:
        returns = text == ord("\r")
        returns[:-1] &= ~feeds[1:]
        feeds |= returns
    return feeds


def count_lines(data: bytes) -> int:
    return int(np.count_nonzero(line_ends(data)))


def line_offsets(data: bytes) -> Array:
    """Where each line starts, and then where the last one ends."""
    ends = np.flatnonzero(line_ends(data)[:-1]) + 1
    return np.concatenate([[0], ends, [len(data)]])


def line_at(data: bytes, start: int = 0) -> tuple[int, int]:
    """Where the line at `start` stops, without its line end and with it. A regex is far slower at this."""
    window = 1 << 12  # in a file that has only CRs, a search for LF would run to its end each time
    while start < len(data):
        found = [place for end in (b"\r", b"\n") if (place := data.find(end, start, start + window)) >= 0]
        if found:
            return min(found), min(found) + (2 if data.startswith(b"\r\n", min(found)) else 1)
        start, window = start + window, 2 * window
    return len(data), len(data)


def last_line_end(data: bytes) -> int:
    """The length of the whole lines of `data`. A final CR may be half a line end, and is held back."""
    newline = data.rfind(b"\n")
    return max(newline, data.rfind(b"\r", newline + 1, len(data) - 1)) + 1


def pieces(data: bytes, offsets: Array) -> pa.LargeStringArray:
    """The bytes between each offset and the next. Only Arrow's ASCII kernels may be given them."""
    return binary_of(offsets, bytes_of(data)).view(pa.large_string())


def starts_of(cells: pa.Array, lengths: Array) -> pa.LargeStringArray:
    """The first bytes of each cell."""
    offsets, content = parts_of(cells)
    cuts = np.stack([offsets[:-1], offsets[:-1] + lengths], axis=1).ravel()
    return binary_of(cuts, content).take(to_arrow(np.arange(0, len(cuts), 2))).view(pa.large_string())


def lengths_of(cells: pa.Array) -> Array:
    return np.diff(parts_of(cells)[0])


def joined(cells: pa.Array) -> bytes:
    return parts_of(cells)[1].tobytes()


def leading(cells: pa.Array, characters: bytes) -> Array:
    """How many of these characters each cell starts with."""
    return lengths_of(cells) - lengths_of(pc.ascii_ltrim(cells, characters))


def trailing(cells: pa.Array, characters: bytes) -> Array:
    return lengths_of(cells) - lengths_of(pc.ascii_rtrim(cells, characters))


def highest_byte(data: bytes) -> int:
    """Quicker than any method of bytes, and it lets other threads run."""
    return int(bytes_of(data).max(initial=0))


def empty_as_null(text: pa.Array) -> pa.Array:
    if text.type != pa.large_string() or np.diff(parts_of(text)[0]).all():
        return text
    return pc.if_else(pc.binary_length(text).cast(pa.bool_()), text, pa.scalar(None, text.type))
