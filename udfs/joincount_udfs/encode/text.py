"""Text, binary values and UUIDs as the bytes by which they are compared."""

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import binary_of, parts_of, pc
from joincount_udfs.model.datatypes import Term
from joincount_udfs.read.text import tidied

UUID_PATTERN = r"(?i)^\{?([0-9a-f]{8})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{4})-?([0-9a-f]{12})\}?$"
_UUID_LENGTH = 36
_DIGIT_PLACES = [place for place in range(_UUID_LENGTH) if place not in (8, 13, 18, 23)]


def encode_bytes(values: pa.Array, term: Term) -> pa.Array:
    is_text = values.type == pa.large_string()
    if is_text and term.tidies:
        values = tidied(values)
    if term.domain.spells_uuids:
        values = _with_standard_uuids(values) if is_text else spelled_out(values)
    return values.view(pa.large_binary())


def spelled_out(uuids: pa.Array) -> pa.Array:
    """Sixteen bytes each, as text in lower case. That keeps their order."""
    digits = np.frombuffer(parts_of(uuids)[1].tobytes().hex().encode(), np.uint8)
    text = np.full((len(uuids), _UUID_LENGTH), ord("-"), np.uint8)
    text[:, _DIGIT_PLACES] = digits.reshape(len(uuids), -1)
    return binary_of(np.arange(len(uuids) + 1) * _UUID_LENGTH, text.ravel())


def _with_standard_uuids(text: pa.Array) -> pa.Array:
    """A UUID may be written in capitals, in braces or without its hyphens. Other text stays as it is."""
    offsets, content = parts_of(text)
    has_capitals = ((content >= ord("A")) & (content <= ord("F"))).any()
    if not has_capitals and (np.diff(offsets) == _UUID_LENGTH).all():
        return text
    standard = pc.ascii_lower(pc.replace_substring_regex(text, UUID_PATTERN, r"\1-\2-\3-\4-\5"))
    return pc.if_else(pc.match_substring_regex(text, UUID_PATTERN), standard, text)
