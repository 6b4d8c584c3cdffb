"""An open end, as in `t1.day < t2.closed or t2.closed is null`, is a value beyond all others.

Two values at each extreme are kept for this. For `a < b`, from the lowest to the highest:

    a, if open     b, if null     all real values     a, if null     b, if open

So an open end matches everything, even a null, and a null that is not open matches only an open end.
"""

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.values import TooWideError
from joincount_udfs.model.arrays import HIGHEST_VALUE, LOWEST_VALUE, Array, Column, pc, to_arrow
from joincount_udfs.model.datatypes import Term

_REAL = 2  # the place of real values in the picture above
_FIRST_BYTES = [bytes([place]) for place in range(5)]


def with_ends(encoded: Column, term: Term, is_null: Array | None, is_open: Array | None) -> Column:
    """For every term of a domain that has open ends, whether or not it is one."""
    places = np.full(len(encoded), _REAL, np.int8)
    if term.end:
        direction = 1 if term.end.is_upper else -1
        for rows, place in ((is_null, _REAL - direction), (is_open, _REAL + 2 * direction)):
            if rows is not None:
                places[rows] = place
    if not isinstance(encoded, np.ndarray):
        nothing = pa.scalar(b"", encoded.type)
        firsts = pa.array(_FIRST_BYTES, encoded.type).take(to_arrow(places))
        return pc.binary_join_element_wise(
            firsts, pc.if_else(to_arrow(places == _REAL), encoded, nothing), nothing
        )
    if int(encoded.min()) < LOWEST_VALUE or int(encoded.max()) > HIGHEST_VALUE:
        raise TooWideError(term.group)
    if not term.end:
        return encoded
    extremes = np.array([LOWEST_VALUE - 2, LOWEST_VALUE - 1, 0, HIGHEST_VALUE + 1, HIGHEST_VALUE + 2])
    return np.where(places == _REAL, encoded, extremes.take(places))
