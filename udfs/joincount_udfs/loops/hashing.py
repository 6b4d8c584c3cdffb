"""Hashing keys, and numbering them. A hash only suggests a slot: the keys themselves decide equality."""

import cython
from cython.cimports.libc.string import memcmp, memcpy

Size = cython.typedef(cython.Py_ssize_t)
Word = cython.typedef(cython.ulonglong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
TextsOut = cython.typedef(cython.size_t[:, ::1])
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


def number_integers(
    keys: Integers, salt: Word, slots: PlacesOut, known: IntegersOut, count: cython.int, ids: PlacesOut
) -> int:
    """Number the keys in order of first appearance, going on from `count` known ones; return the new count.

    `slots` starts as -1s, and each takes the number of one key.
    """
    assert len(keys) == len(ids) and count + len(ids) <= len(known) < len(slots) < 2**32
    size: Word = len(slots)
    row: Size
    found: cython.int
    with cython.nogil:
        for row in range(keys.shape[0]):
            slot: Word = (mixed(salt + keys[row]) >> 32) * size >> 32
            known[count] = keys[row]  # so that an empty slot can be treated as one that holds this key
            while True:
                found = slots[slot] + ((slots[slot] >> 31) & (count + 1))  # -1 becomes the count
                if known[found] == keys[row]:
                    break
                slot = slot + 1 if slot + 1 < size else 0
            slots[slot] = ids[row] = found
            count += found == count
    return count


def number_texts(
    offsets: Integers,
    content: Bytes,
    salt: Word,
    slots: PlacesOut,
    known: TextsOut,
    count: cython.int,
    ids: PlacesOut,
) -> int:
    """The same, for the texts between ascending offsets. It knows each by hash, length and address."""
    assert len(offsets) - 1 == len(ids) and offsets[len(ids)] <= len(content)
    assert count + len(ids) <= known.shape[0] < len(slots) < 2**32 and known.shape[1] == 3
    texts: Text = cython.address(content[0]) if len(content) else cython.NULL
    hashes = cython.declare(cython.ulonglong[64])
    size: Word = len(slots)
    first: Size
    row: Size
    found: cython.int
    with cython.nogil:
        for first in range(0, ids.shape[0], 64):  # hashed apart, so that a wrong guess at a slot costs less
            for row in range(first, min(first + 64, ids.shape[0])):
                hashes[row - first] = mixed(
                    text_weight(texts + offsets[row], offsets[row + 1] - offsets[row], salt)
                )
            for row in range(first, min(first + 64, ids.shape[0])):
                text: Text = texts + offsets[row]
                length: Size = offsets[row + 1] - offsets[row]
                slot: Word = (hashes[row - first] >> 32) * size >> 32
                while (found := slots[slot]) >= 0 and not (
                    known[found, 0] == hashes[row - first]
                    and known[found, 1] == length
                    and same_text(cython.cast(Text, known[found, 2]), text, length)
                ):
                    slot = slot + 1 if slot + 1 < size else 0
                if found < 0:
                    known[count, 0], known[count, 1] = hashes[row - first], length
                    known[count, 2] = cython.cast(cython.size_t, text)
                    slots[slot] = found = count
                    count += 1
                ids[row] = found
    return count
