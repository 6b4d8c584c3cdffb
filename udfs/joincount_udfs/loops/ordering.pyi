from joincount_udfs.model.arrays import Array

SPARE_VALUES: int
WORD_BITS: int

def pack(
    ids: Array, values: Array, lowest: int, id_shift: int, dropped: int, place_bits: int, words: Array
) -> None: ...
def unpack(words: Array, place_bits: int, values: Array, order: Array, ordered: Array) -> bool: ...
def bisect(
    ordered: Array, key_starts: Array, ids: Array, wanted: Array, shift: int, after_equal: bool, found: Array
) -> None: ...
def sweep(
    ordered: Array,
    key_starts: Array,
    ids: Array,
    wanted: Array,
    shift: int,
    after_equal: bool,
    found: Array,
) -> None: ...
def tally(words: Array, key_shift: int, t2_bit: int) -> tuple[int, int, int]: ...
