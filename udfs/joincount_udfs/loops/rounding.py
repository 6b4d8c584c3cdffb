"""The bits of doubles: in order, as integer parts that add up exactly, and from sums of those again."""

import cython
from cython.cimports.libc.math import ldexp
from cython.cimports.libc.string import memset

Size = cython.typedef(cython.Py_ssize_t)
Word = cython.typedef(cython.ulonglong)
Integer = cython.typedef(cython.longlong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
Words = cython.typedef(cython.const[cython.ulonglong][::1])
Places = cython.typedef(cython.const[cython.int][::1])
Table = cython.typedef(cython.const[cython.longlong][:, ::1])
TableOut = cython.typedef(cython.longlong[:, ::1])
DoublesOut = cython.typedef(cython.double[::1])
PART_BITS = 44
LOWEST_EXPONENT = -1080  # that of part 0. Then everyday doubles, from 2**20 down to 2**-68, take two parts
PARTS = 50


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def lowest_bit(bits: Word) -> Size:
    """How far the last bit of a double's mantissa is above the lowest part's."""
    return max(bits >> 52 & 0x7FF, 1) + 5


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def mantissa(bits: Word) -> Word:
    """That of an infinity or a NaN counts as 0."""
    exponent: Word = bits >> 52 & 0x7FF
    return (bits << 12 >> 12 | cython.cast(Word, exponent != 0) << 52) * (exponent != 0x7FF)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def piece(bits: Word, number: Size) -> Word:
    """A mantissa lies in three parts at most. This is what the first, second or third of them has of it."""
    shift: Size = lowest_bit(bits) % 44
    if number == 0:
        return mantissa(bits) << shift << 20 >> 20
    return mantissa(bits) >> (44 - shift) >> (44 * (number - 1)) << 20 >> 20


def flip(words: Integers, flipped: IntegersOut) -> None:
    """From the bits of doubles to integers in the same order, or back."""
    assert len(words) == len(flipped)
    row: Size
    with cython.nogil:
        for row in range(words.shape[0]):
            flipped[row] = words[row] ^ cython.cast(Word, words[row] >> 63) >> 1


def parts_in_use(doubles: Words) -> int:
    """A bit for each part that is not zero in some double."""
    used: Word = 0
    row: Size
    with cython.nogil:
        for row in range(doubles.shape[0]):
            bits: Word = doubles[row]
            are_set: Word = (piece(bits, 0) != 0) | (piece(bits, 1) != 0) << 1 | (piece(bits, 2) != 0) << 2
            used |= are_set << (lowest_bit(bits) // 44)
    return used


def split(doubles: Words, lines: Places, parts: TableOut) -> None:
    """doubles[row] = sum(parts[lines[n], row] * 2 ** (LOWEST_EXPONENT + PART_BITS * n)), where it is finite.

    `parts` comes as zeros. A part that is not in use may have any line.
    """
    assert len(lines) == PARTS and parts.shape[1] == len(doubles)
    row: Size
    with cython.nogil:
        for row in range(doubles.shape[0]):
            bits: Word = doubles[row]
            first: Size = lowest_bit(bits) // 44
            sign: Integer = 1 - 2 * cython.cast(Integer, bits >> 63)
            parts[lines[first], row] += sign * piece(bits, 0)
            parts[lines[first + 1], row] += sign * piece(bits, 1)
            parts[lines[first + 2], row] += sign * piece(bits, 2)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def carry(digits: cython.p_longlong, count: Size, sign: Integer) -> Integer:
    """Multiply by `sign`, and leave 32 bits in each digit. The result is -1 if the number is negative."""
    carried: Integer = 0
    at: Size
    for at in range(count):
        carried += sign * digits[at]
        digits[at] = cython.cast(cython.uint, carried)
        carried >>= 32
    return carried


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def nearest(digits: cython.p_longlong, count: Size, exponent: Size) -> cython.double:
    """The double nearest to sum(digits[n] * 2 ** (32 * n + exponent)). The lowest two digits are zeros."""
    sign: Integer = 1
    if carry(digits, count, 1):
        sign = -1
        carry(digits, count, -1)
    top: Size = count - 1
    while top > 2 and not digits[top]:
        top -= 1
    has_more: cython.bint = False
    at: Size
    for at in range(top - 2):
        has_more |= digits[at] != 0
    # The three highest digits have over 64 bits. As two exact doubles, their sum is rounded just once.
    high: Word = cython.cast(Word, digits[top]) << 16 | digits[top - 1] >> 16
    low: Word = (digits[top - 1] & 0xFFFF) << 33 | digits[top - 2] << 1 | has_more
    total: cython.double = cython.cast(cython.double, high) * (cython.cast(Word, 1) << 49) + low
    return sign * ldexp(total, 32 * (top - 2) + exponent - 1)


def round_sums(parts: Table, exponents: Integers, rounded: DoublesOut) -> None:
    """rounded[row] is the double nearest to sum(parts[n, row] * 2 ** exponents[n]). The exponents ascend."""
    count: Size = len(exponents)
    assert parts.shape[0] == count > 0 and parts.shape[1] == len(rounded)
    lowest: Integer = exponents[0]
    width: Size = (exponents[count - 1] - lowest) // 32 + 6
    assert width <= 100
    digits = cython.declare(cython.longlong[100])
    gap: Integer = exponents[count - 1] - lowest
    are_two_doubles: cython.bint = count <= 2 and gap <= 52 and -900 < lowest < 900
    low_unit: cython.double = ldexp(1, lowest)
    high_unit: cython.double = ldexp(1, lowest + gap)
    row: Size
    line: Size
    with cython.nogil:
        for row in range(rounded.shape[0]):
            if are_two_doubles:  # as nearly always; then each is exact, and adding them rounds once
                high: Integer = parts[count - 1, row] * (count - 1) + (parts[0, row] >> gap)
                low: Integer = parts[0, row] & ((cython.cast(Integer, 1) << gap) - 1)
                if cython.cast(Word, high + (cython.cast(Integer, 1) << 53)) >> 54 == 0:
                    rounded[row] = high * high_unit + low * low_unit
                    continue
            memset(digits, 0, 8 * width)
            for line in range(count):
                at: Size = (exponents[line] - lowest) // 32 + 2
                shift: Size = (exponents[line] - lowest) % 32
                lower: Integer = cython.cast(cython.uint, parts[line, row])
                upper: Integer = parts[line, row] >> 32
                lower, upper = lower << shift, upper * (cython.cast(Integer, 1) << shift)
                digits[at] += cython.cast(cython.uint, lower)
                digits[at + 1] += (lower >> 32) + cython.cast(cython.uint, upper)
                digits[at + 2] += upper >> 32
            rounded[row] = nearest(digits, width, lowest - 64)
