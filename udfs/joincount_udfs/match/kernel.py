"""The pass over sorted events: each event of t1 meets the events of t2 before it in its key's run."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.model.arrays import Array, run_starts
from joincount_udfs.shuffle.packing import PIECE


def total_matches(words: Array, key_shift: int, asks: Sequence[int], offers: Sequence[int]) -> int:
    """For sorted words with the key above `key_shift` and the tag in the lowest bits."""
    total, last_key, running = 0, None, 0
    keys: Array = np.empty(min(PIECE, len(words)), words.dtype)
    tags, offered, asked = np.empty((3, len(keys)), np.int64)
    for start in range(0, len(words), PIECE):
        piece = words[start : start + PIECE]
        if len(piece) < len(keys):
            keys, tags, offered, asked = (buffer[: len(piece)] for buffer in (keys, tags, offered, asked))
        np.right_shift(piece, key_shift, out=keys)
        ends = np.flatnonzero(keys[1:] != keys[:-1])  # of every run but the last
        np.bitwise_and(piece, (1 << (len(asks) - 1).bit_length()) - 1, out=tags, casting="unsafe")
        if len(asks) == 2:
            # Each event either offers 1 or asks 1, so one running sum gives the other.
            if offers[0]:
                tags ^= 1
            np.cumsum(tags, out=offered)
            all_offered = int(offered[-1])
            met = int(offered.sum()) - all_offered * (all_offered + 1) // 2
            offered_by_end = offered.take(ends)
            asked_by_end, all_asked = ends + 1 - offered_by_end, len(piece) - all_offered
        else:
            np.cumsum(np.take(offers, tags, out=offered, mode="wrap"), out=offered)
            met = int(np.take(asks, tags, out=asked, mode="wrap") @ offered)
            np.cumsum(asked, out=asked)
            offered_by_end, all_offered = offered.take(ends), int(offered[-1])
            asked_by_end, all_asked = asked.take(ends), int(asked[-1])
        # Take back what each run met of earlier keys, and add what the first met in earlier pieces.
        total += met - int(offered_by_end @ np.diff(asked_by_end, append=all_asked))
        running *= int(keys[0]) == last_key
        total += running * (int(asked_by_end[0]) if len(ends) else all_asked)
        running = all_offered - int(offered_by_end[-1]) if len(ends) else running + all_offered
        last_key = int(keys[-1])
    return total


def event_matches(
    keys: Array, tags: Array, asks: Sequence[int], offers: Sequence[int]
) -> tuple[Array, Array]:
    """The signed matches of each sorted event, and where each key's run starts."""
    offer = np.take(offers, tags)
    starts = run_starts(keys)
    # The first event of each run also cancels the run before it.
    offer[starts[1:]] -= np.add.reduceat(offer, starts)[:-1]
    matches = np.cumsum(offer, out=offer)
    matches *= np.take(asks, tags)
    return matches, starts
