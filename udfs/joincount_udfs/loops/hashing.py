"""Hashing keys, and numbering them. A hash only suggests a slot: the keys themselves decide equality."""

import cython
from cython.cimports.libc.string import memcmp, memcpy

Size = cython.typedef(cython.Py_ssize_t)
Word = cython.typedef(cython.ulonglong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
Words = cython.typedef(cython.const[cython.ulonglong][::1])
WordsOut = cython.typedef(cython.ulonglong[::1])
PlacesOut = cython.typedef(cython.int[::1])
Bytes = cython.typedef(cython.const[cython.uchar][::1])
Text = cython.typedef(cython.p_const_uchar)
ODD = cython.declare(cython.ulonglong, 0x9E3779B97F4A7C15)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mixed(word: Word) -> Word:
    """Every bit of the word has a say in the high bits of the result."""
    word *= ODD
    return (word ^ (word >> 32)) * ODD


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def word_at(text: Text) -> Word:
    word: Word = 0
    memcpy(cython.address(word), text, 8)
    return word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def short_word(text: Text, length: Size) -> Word:
    """Under eight bytes as one word, which differs for any other text of that length."""
    first: cython.uint = 0
    last: cython.uint = 0
    if length >= 4:
        memcpy(cython.address(first), text, 4)
        memcpy(cython.address(last), text + length - 4, 4)
    elif length:
        first = text[0] | text[length >> 1] << 8 | text[length - 1] << 16
    return cython.cast(Word, first) << 32 | last


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def weighed(word: Word, salt: Word) -> Word:
    """As in UMAC's NH: two texts that collide under one salt are unlikely to under another."""
    word += salt
    return (word << 32 >> 32) * (word >> 32) + word


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def text_weight(text: Text, length: Size, salt: Word) -> Word:
    total: Word = length * ODD
    at: Size = 0
    if length < 8:
        return total + weighed(short_word(text, length), salt)
    while at < length - 8:
        total += weighed(word_at(text + at), salt)
        salt *= ODD
        at += 8
    return total + weighed(word_at(text + length - 8), salt)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def same_text(first: Text, second: Text, length: Size) -> cython.bint:
    if length < 8:
        return short_word(first, length) == short_word(second, length)
    if length <= 16:
        return word_at(first) == word_at(second) and word_at(first + length - 8) == word_at(
            second + length - 8
        )
    return memcmp(first, second, length) == 0


def hash_integers(keys: Integers, hashes: WordsOut) -> None:
    """Mix each key into its row's hash, which starts as a salt."""
    assert len(keys) == len(hashes)
    row: Size
    with cython.nogil:
        for row in range(keys.shape[0]):
            hashes[row] = mixed(hashes[row] + keys[row])


def hash_texts(offsets: Integers, content: Bytes, salt: Word, hashes: WordsOut) -> None:
    """The same, for the texts between ascending offsets."""
    assert len(offsets) == len(hashes) + 1 and offsets[len(hashes)] <= len(content)
    text: Text = cython.address(content[0]) if len(content) else cython.NULL
    row: Size
    with cython.nogil:
        for row in range(hashes.shape[0]):
            hashes[row] = mixed(
                hashes[row] + text_weight(text + offsets[row], offsets[row + 1] - offsets[row], salt)
            )


def share_out(hashes: Words, shares: cython.uint, chosen: PlacesOut) -> None:
    """A number below `shares` for each hash."""
    assert len(hashes) == len(chosen)
    row: Size
    with cython.nogil:
        for row in range(hashes.shape[0]):
            chosen[row] = (hashes[row] >> 32) * shares >> 32


def number_integers(keys: Integers, salt: Word, slots: PlacesOut, ids: PlacesOut) -> int:
    """Number the keys in order of first appearance, and return how many there are.

    `slots` comes as -1s, and each takes the first row of one key.
    """
    assert len(keys) == len(ids) < len(slots) < 2**32
    size: Word = len(slots)
    count: cython.int = 0
    row: Size
    slot: Word
    first: cython.int
    with cython.nogil:
        for row in range(keys.shape[0]):
            slot = (mixed(salt + keys[row]) >> 32) * size >> 32
            while (first := slots[slot]) >= 0 and keys[first] != keys[row]:
                slot = slot + 1 if slot + 1 < size else 0
            if first >= 0:
                ids[row] = ids[first]
            else:
                slots[slot], ids[row] = row, count
                count += 1
    return count


def number_texts(offsets: Integers, content: Bytes, salt: Word, slots: PlacesOut, ids: PlacesOut) -> int:
    """The same, for the texts between ascending offsets."""
    assert len(offsets) - 1 == len(ids) < len(slots) < 2**32 and offsets[len(ids)] <= len(content)
    text: Text = cython.address(content[0]) if len(content) else cython.NULL
    size: Word = len(slots)
    count: cython.int = 0
    row: Size
    length: Size
    slot: Word
    first: cython.int
    with cython.nogil:
        for row in range(ids.shape[0]):
            length = offsets[row + 1] - offsets[row]
            slot = (mixed(text_weight(text + offsets[row], length, salt)) >> 32) * size >> 32
            while (first := slots[slot]) >= 0 and not (
                offsets[first + 1] - offsets[first] == length
                and same_text(text + offsets[first], text + offsets[row], length)
            ):
                slot = slot + 1 if slot + 1 < size else 0
            if first >= 0:
                ids[row] = ids[first]
            else:
                slots[slot], ids[row] = row, count
                count += 1
    return count
