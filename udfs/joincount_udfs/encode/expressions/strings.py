"""Functions of text. Places and lengths are in code points."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.expressions.calls import Call
from joincount_udfs.model.arrays import binary_of, numbers_of, parts_of, pc, to_arrow


def each_distinct(values: pa.Array, change: Callable[..., object], result: pa.DataType) -> pa.Array:
    """For what only Python can do."""
    encoded = values.dictionary_encode()
    return pa.array(list(map(change, encoded.dictionary.to_pylist())), result).take(encoded.indices)


def _recased(
    text: pa.Array, of_ascii: Callable[[pa.Array], pa.Array], change: Callable[[str], str]
) -> pa.Array:
    """Arrow maps each letter to one letter. Java, and so Spark, makes ß into SS, as Python does."""
    offsets, content = parts_of(text)
    text = binary_of(offsets, content).view(text.type)  # Arrow's ASCII kernels need offsets from zero
    if content.max(initial=0) < 128:
        return of_ascii(text)
    is_other = pc.invert(pc.string_is_ascii(text))
    return pc.replace_with_mask(
        of_ascii(text), is_other, each_distinct(text.filter(is_other), change, text.type)
    )


def lower(call: Call, text: pa.Array) -> pa.Array:
    return _recased(text, pc.ascii_lower, str.lower)


def upper(call: Call, text: pa.Array) -> pa.Array:
    return _recased(text, pc.ascii_upper, str.upper)


def trimmer(kernel: str) -> Callable[[Call, pa.Array], pa.Array]:
    """The detail is the characters to take off."""
    return lambda call, text: getattr(pc, kernel)(text, call.detail)


def length(call: Call, text: pa.Array) -> pa.Array:
    return pc.utf8_length(text).cast(call.result)


def concatenate(call: Call, *parts: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*parts, pa.scalar("", call.result))


def substring(call: Call, text: pa.Array, places: pa.Array, lengths: pa.Array) -> pa.Array:
    """The first place is 1, and so is 0. One below that counts from the end."""
    offsets, content = parts_of(text)
    starts_of_letters = None
    if content.max(initial=0) >= 128:
        starts_of_letters = np.append(np.flatnonzero(content & 0xC0 != 0x80), len(content))
        offsets = starts_of_letters.searchsorted(offsets)
    place, sizes = numbers_of(places).astype(np.int64), np.diff(offsets)
    first = np.where(place < 0, sizes + place, np.maximum(place - 1, 0))
    starts = first.clip(0, sizes)
    stops = (first + numbers_of(lengths)).clip(starts, sizes)
    # The wanted pieces, and the gaps between them, are one array over the same bytes.
    cuts = np.column_stack([offsets[:-1] + starts, offsets[:-1] + stops]).ravel()
    pieces = binary_of(cuts if starts_of_letters is None else starts_of_letters.take(cuts), content)
    return pieces.take(to_arrow(np.arange(0, len(cuts), 2))).view(call.result)


def like_pattern(pattern: str, escape: str) -> str | None:
    """As a regular expression; None if the escape character is followed by nothing that needs it."""
    parts = []
    for piece in re.findall(f"(?s){re.escape(escape)}.?|.", pattern):
        if piece[0] == escape and piece[1:] not in ("%", "_", escape):
            return None
        parts.append({"%": ".*", "_": "."}.get(piece) or f"\\x{{{ord(piece[-1]):x}}}")
    return f"(?s)^{''.join(parts)}$"


def like(call: Call, text: pa.Array) -> pa.Array:
    """The detail is the escape character, and then the pattern."""
    escape, pattern = str(call.detail)[0], str(call.detail)[1:]
    return pc.match_substring_regex(text, like_pattern(pattern, escape))
