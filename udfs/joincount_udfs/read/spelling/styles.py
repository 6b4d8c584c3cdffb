"""Keys that spell one number in two ways, as the codes 1.1 and 1.10 do, or 12E3 and 12000.

A program writes all numbers of one *size*, which is their magnitude and their count of digits, in one
*style*, which is their places after the point and their exponent. For each size and style the census keeps a
bit for the hash of each number. One number in two styles therefore always shows, in any order of the rows.
"""

from itertools import combinations, groupby

import numpy as np
import pyarrow as pa

from joincount_udfs.model.arrays import numbers_of, pc
from joincount_udfs.model.report import Census
from joincount_udfs.read.csv.text_arrays import lengths_of

_HASH_BITS = 12
_ODD = np.uint64(0x9E3779B97F4A7C15)


def note_styles(numbers: pa.Array, census: Census) -> None:
    """`numbers` have no marks but a sign and a point."""
    numbers = numbers.unique()
    doubles = numbers_of(numbers.cast(pa.float64())) + 0.0  # which makes -0.0 plain zero
    parts = pc.extract_regex(numbers, r"^(?P<whole>[^.eE]*)\.?(?P<fraction>\d*)(?P<exponent>.*)$")
    digits = lengths_of(pc.ascii_trim(pc.replace_substring_regex(numbers, r"[eE].*|\.", ""), "+-0"))
    exponents = parts.field("exponent").dictionary_encode()
    is_whole = (lengths_of(pc.ascii_rtrim(parts.field("fraction"), "0")) == 0) & (
        lengths_of(parts.field("exponent")) == 0
    )
    places = np.where(is_whole, 0, lengths_of(parts.field("fraction")))  # 1.0 is how a double writes 1
    magnitudes = np.floor(np.log10(np.abs(doubles).clip(1e-300, 1e300))).astype(int)
    facts = np.stack([magnitudes, digits, places, numbers_of(exponents.indices)], axis=1)
    hashes = doubles.view(np.uint64) * _ODD >> np.uint64(64 - _HASH_BITS)
    kinds = (((magnitudes << 12) + digits << 12) + places << 24) + facts[:, 3]
    for kind, first in zip(*np.unique(kinds, return_index=True), strict=True):
        magnitude, its_digits, its_places, exponent = facts[first].tolist()
        is_seen = np.zeros(1 << _HASH_BITS, bool)
        is_seen[hashes[kinds == kind]] = True
        style = f"{magnitude} {its_digits}", f"{its_places} {exponents.dictionary[exponent].as_py()}"
        census.styles[style] = census.styles.get(style, 0) | int.from_bytes(np.packbits(is_seen).tobytes())


def has_two_styles(census: Census) -> bool:
    """Where many numbers of one size mix two styles, this holds even if no one number has both."""
    by_size = groupby(sorted(census.styles.items()), lambda item: item[0][0])
    return any(one & other for _, styles in by_size for (_, one), (_, other) in combinations(styles, 2))
