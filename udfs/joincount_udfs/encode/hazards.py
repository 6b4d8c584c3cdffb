"""Values that a comparison would take without complaint, and get wrong."""

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.values import may_merge_as_doubles
from joincount_udfs.model.arrays import parts_of, pc, text_from
from joincount_udfs.model.datatypes import Hazard, Watch
from joincount_udfs.read.text import is_utf8, tidied


def is_met(watch: Watch, values: pa.Array) -> bool:
    match watch.hazard:
        case Hazard.WORDS:
            return values.type == pa.large_string() and _holds_any(values.drop_null(), watch.words)
        case Hazard.UUIDS:
            return values.type == pa.large_binary() and _look_like_uuids(values.drop_null())
        case Hazard.ROUNDING:
            return may_merge_as_doubles(values, watch.term)


def _holds_any(text: pa.Array, words: tuple[str, ...]) -> bool:
    return bool(pc.any(pc.is_in(tidied(text), text_from(words))).as_py())


def _look_like_uuids(values: pa.Array) -> bool:
    """Sixteen bytes each, and no text."""
    return bool((np.diff(parts_of(values)[0]) == 16).all()) and not is_utf8(values.view(pa.large_string()))
