"""Text in the one form in which CSV cells are compared: trimmed, and in Unicode's NFC."""

import unicodedata

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import parts_of, pc, text_from


def tidied(cells: pa.Array) -> pa.Array:
    """Most text is ASCII with no spaces round it, and is passed on after a look at each cell's ends."""
    cells = trimmed(cells)
    return _composed(cells) if parts_of(cells)[1].max(initial=0) > 127 else cells


def trimmed(cells: pa.Array) -> pa.Array:
    """Files that were joined end to end have byte order marks inside."""
    offsets, content = parts_of(cells)
    if not len(content):
        return cells
    firsts = content.take(offsets[:-1], mode="clip").view(np.int8)  # in which a byte beyond ASCII is negative
    lasts = content.take(offsets[1:] - 1, mode="clip").view(np.int8)
    lowest = np.minimum(firsts, lasts).min()
    if lowest > ord(" "):
        return cells
    return pc.utf8_trim_whitespace(cells if lowest >= 0 else pc.utf8_ltrim(cells, "\ufeff"))


def _composed(cells: pa.Array) -> pa.Array:
    """NFC. Python does it, for each distinct cell with a mark, since Arrow's own only decomposes."""
    is_marked = pc.match_substring_regex(cells, r"[^\x00-\x{2ff}]")
    encoded = cells.filter(is_marked).dictionary_encode()
    words = encoded.dictionary.to_pylist()
    composed = [unicodedata.normalize("NFC", word) for word in words]
    if composed == words:
        return cells
    return pc.replace_with_mask(cells, is_marked, text_from(composed).cast(cells.type).take(encoded.indices))


def is_utf8(cells: pa.Array) -> bool:
    try:
        if parts_of(cells)[1].max(initial=0) > 127:
            cells.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
