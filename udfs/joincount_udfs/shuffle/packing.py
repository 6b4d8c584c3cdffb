"""For the task's own question a row is one word: its key, then its value, then a bit for its table.

The sample chooses the ranges of keys and values that a word holds. A row outside them, an *outlier*, also
goes the general way, where it meets the outliers that are out in the same direction. In the words it keeps
only what is sure: a row of t1 above the range matches every value within it, and one below matches none.
"""

import numpy as np

from joincount_udfs.model.arrays import INT64_MAX, INT64_MIN, Array, empty
from joincount_udfs.model.plan import Packing, Plan
from joincount_udfs.model.rows import Rows
from joincount_udfs.shuffle.blocks import Block, Role

_EDGE = 2  # value slots at each end, for the outliers of the two tables
_MOST_SELECTIONS = 16  # for more cuts than this, sorting is quicker than selecting each


def t2_bit(plan: Plan) -> int:
    """Among equal values, t2's rows sort first if they match."""
    (window,) = plan.windows
    return int(any(not bound.inclusive for bound in window.bounds))


def _key_and_value(rows: Rows, role: Role, plan: Plan) -> tuple[Array, Array]:
    """The value is turned round if need be, so that a row of t1 always matches the lower ones."""
    (window,) = plan.windows
    zeros = np.broadcast_to(np.int32(0), rows.length)
    key = rows.keys[0] if rows.keys else zeros
    if window.value is None:
        return key, zeros
    value = rows.bound(*window.bounds) if role == Role.T1 else rows.values[window.value]
    return key, ~value if window.lower else value


def choose_packing(samples: dict[Role, Rows], plan: Plan) -> Packing | None:
    """Ranges that hold nearly all of the sample, with room to spare, if they fit a word. No cuts yet."""
    columns = [_key_and_value(rows, role, plan) for role, rows in samples.items()]
    keys, values = (np.sort(np.concatenate(parts)) for parts in zip(*columns, strict=True))
    for trimmed in (0, len(keys) // 100):
        key_low, key_bits = _range_round(keys, trimmed, 0)
        value_low, value_bits = _range_round(values, trimmed, 2 * _EDGE)
        if key_bits + value_bits <= 63:
            return Packing(key_low, key_bits, value_low, value_bits, np.empty(0, np.uint64))
    return None


def _range_round(ordered: Array, trimmed: int, reserved: int) -> tuple[int, int]:
    low, high = ordered.item(trimmed), ordered.item(-1 - trimmed)
    bits = (high - low + (high - low) // 8 + reserved).bit_length()
    room = 2**bits - reserved - 1
    # Half of what is spare goes below, though not below zero, where such numbers seldom go.
    low = max(low - (room - (high - low)) // 2, 0 if low >= 0 else INT64_MIN)
    return min(low, INT64_MAX - room), bits


def pack(rows: Rows, role: Role, plan: Plan, packing: Packing) -> tuple[Array, Rows | None]:
    """The words, and the outliers if there are any."""
    key, value = _key_and_value(rows, role, plan)
    key_low, key_bits, value_low, value_bits, _ = packing
    key_high, value_high = key_low + 2**key_bits - 1, value_low + 2**value_bits - 2 * _EDGE - 1
    bit = t2_bit(plan) if role == Role.T2 else 1 - t2_bit(plan)
    dtype = np.dtype(np.uint32 if key_bits + value_bits <= 31 else np.uint64)
    # Each step may wrap round; for a row within the ranges, their sum does not.
    origin = ((key_low << value_bits) + value_low - _EDGE << 1) - bit
    words = empty((rows.length,), dtype)
    np.left_shift(key, dtype.type(value_bits), out=words, dtype=dtype, casting="unsafe")
    np.add(words, value, out=words, dtype=dtype, casting="unsafe")
    words += words
    words -= dtype.type(origin % 2 ** (8 * dtype.itemsize))
    keys_fit = key_low <= int(key.min()) and int(key.max()) <= key_high
    if keys_fit and value_low <= int(value.min()) and int(value.max()) <= value_high:
        return words, None

    is_strange = (key < key_low) | (key > key_high)
    out = np.flatnonzero(is_strange | (value < value_low) | (value > value_high))
    is_strange, is_high = is_strange.take(out), value.take(out) > value_high
    # t1 takes the lower of the two slots at each end, so that outliers at one end do not match here.
    if role == Role.T1:
        slots = np.where(is_high & ~is_strange, 2**value_bits - 2, 0)
    else:
        slots = np.where(is_high | is_strange, 2**value_bits - 1, 1)
    key_offsets = np.where(
        is_strange, np.uint64(0), key.take(out).astype(np.uint64) - np.uint64(key_low % 2**64)
    )
    words[out] = ((key_offsets << np.uint64(value_bits)) + slots.astype(np.uint64) << np.uint64(1)) + bit
    directions = np.where(is_strange, 0, np.where(is_high, 1, -1))
    outliers = rows.take(out)
    return words, outliers._replace(keys=(*outliers.keys, directions))


def route_words(words: Array, cuts: Array, first_partition: int) -> Block:
    """`words` is rearranged in place, so that each partition's are together."""
    bounds = np.zeros(len(cuts) + 2, np.intp)
    bounds[-1] = len(words)
    _divide(words, cuts.astype(words.dtype), bounds)
    return Block.of_bounds(Role.WORDS, {"word": words}, first_partition, bounds)


def _divide(words: Array, cuts: Array, bounds: Array) -> None:
    """Fill in `bounds` between its first and last, which are known.

    Words that equal a cut may lie on either side of it. So where several cuts are equal, because many rows
    are, those words are shared out among them.
    """
    some = words[bounds[0] : bounds[-1]]
    if len(cuts) > _MOST_SELECTIONS or (cuts[1:] == cuts[:-1]).any():
        some.sort()
        first_equal, after_equal = cuts.searchsorted(cuts), cuts.searchsorted(cuts, "right")
        below, through = some.searchsorted(cuts), some.searchsorted(cuts, "right")
        shares = (
            (through - below) * (np.arange(len(cuts)) - first_equal + 1) // (after_equal - first_equal + 1)
        )
        bounds[1:-1] = bounds[0] + below + shares
    elif len(cuts):
        middle = len(cuts) // 2
        lower = int(np.count_nonzero(some < cuts[middle]))
        if 0 < lower < len(some):
            some.partition(lower)
        bounds[middle + 1] = bounds[0] + lower
        _divide(words, cuts[:middle], bounds[: middle + 2])
        _divide(words, cuts[middle + 1 :], bounds[middle + 1 :])
