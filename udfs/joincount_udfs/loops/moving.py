"""Moving rows: into the order of their groups, and out of many arrays into one."""

import cython
from cython.cimports.cpython.buffer import PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cython.cimports.libc.string import memcpy

Size = cython.typedef(cython.Py_ssize_t)
Integer = cython.typedef(cython.longlong)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
WordsOut = cython.typedef(cython.ulonglong[::1])
Places = cython.typedef(cython.const[cython.int][::1])
PlacesOut = cython.typedef(cython.int[::1])
Bytes = cython.typedef(cython.const[cython.uchar][::1])
BytesOut = cython.typedef(cython.uchar[::1])
Text = cython.typedef(cython.p_const_uchar)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy(target: cython.p_uchar, source: Text, length: Size) -> cython.void:
    """The usual lengths take one word, or two that overlap, and no call."""
    if length == 8:
        memcpy(target, source, 8)
    elif 8 < length <= 16:
        memcpy(target, source, 8)
        memcpy(target + length - 8, source + length - 8, 8)
    elif length == 4:
        memcpy(target, source, 4)
    elif length == 1:
        target[0] = source[0]
    else:
        memcpy(target, source, length)


@cython.cfunc
@cython.inline
@cython.nogil
@cython.exceptval(check=False)
def copy_each(
    target: cython.p_uchar, target_step: Size, source: Text, source_step: Size, width: Size, count: Size
) -> cython.void:
    cell: Size
    if width == 8:  # apart, so that the compiler knows the width
        for cell in range(count):
            memcpy(target + cell * target_step, source + cell * source_step, 8)
    else:
        for cell in range(count):
            copy(target + cell * target_step, source + cell * source_step, width)


def count_groups(groups: Places, starts: PlacesOut) -> None:
    """`starts` comes as zeros, one for each group and one more. It becomes where each would start."""
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            starts[groups[row] + 1] += 1
        for row in range(1, starts.shape[0]):
            starts[row] += starts[row - 1]


def place_rows(groups: Places, cursors: PlacesOut, places: PlacesOut) -> None:
    """Each row takes the next place of its group. `cursors` comes as the groups' starts."""
    assert len(groups) == len(places)
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            places[row] = cursors[groups[row]]
            cursors[groups[row]] = places[row] + 1


def scatter(cells: Bytes, width: Size, places: Places, out: BytesOut) -> None:
    """out[places[row]] = cells[row], for cells of `width` bytes."""
    assert len(cells) == len(places) * width
    row: Size
    with cython.nogil:
        if width == 8:  # apart, so that the compiler knows the width
            for row in range(places.shape[0]):
                memcpy(cython.address(out[places[row] * width]), cython.address(cells[row * 8]), 8)
        elif width == 4:
            for row in range(places.shape[0]):
                memcpy(cython.address(out[places[row] * width]), cython.address(cells[row * 4]), 4)
        else:
            for row in range(places.shape[0]):
                copy(cython.address(out[places[row] * width]), cython.address(cells[row * width]), width)


def count_text(offsets: Integers, groups: Places, sizes: IntegersOut) -> None:
    """Add the length of each row's text to the size of its group."""
    assert len(offsets) == len(groups) + 1
    row: Size
    with cython.nogil:
        for row in range(groups.shape[0]):
            sizes[groups[row]] += offsets[row + 1] - offsets[row]


def scatter_texts(
    offsets: Integers,
    content: Bytes,
    groups: Places,
    places: Places,
    cursors: IntegersOut,
    out_offsets: IntegersOut,
    out_content: BytesOut,
) -> None:
    """Each text goes to the next bytes of its group. `cursors` comes as where those start."""
    assert len(offsets) - 1 == len(groups) == len(places) and offsets[len(places)] <= len(content)
    source: Text = cython.address(content[0]) if len(content) else cython.NULL
    target: cython.p_uchar = cython.address(out_content[0]) if len(out_content) else cython.NULL
    row: Size
    start: Size
    length: Size
    with cython.nogil:
        for row in range(places.shape[0]):
            start, length = cursors[groups[row]], offsets[row + 1] - offsets[row]
            cursors[groups[row]], out_offsets[places[row]] = start + length, start
            copy(target + start, source + offsets[row], length)


@cython.cfunc
def locate(array: object, least_bytes: Size) -> cython.size_t:
    """The address of an array that the caller keeps alive."""
    view = cython.declare(cython.Py_buffer)
    PyObject_GetBuffer(array, cython.address(view), PyBUF_SIMPLE)
    address, length = cython.cast(cython.size_t, view.buf), view.len
    PyBuffer_Release(cython.address(view))
    assert length >= least_bytes
    return address


def transpose(
    columns: list, widths: Integers, addresses: WordsOut, records: BytesOut, to_records: cython.bint
) -> None:
    """Copy the cells of each row to one record, or back. `addresses` is room to work in."""
    assert len(columns) == len(widths) == len(addresses)
    size: Size = sum(widths)
    rows: Size = len(records) // size
    column: Size
    first: Size
    for column in range(widths.shape[0]):
        addresses[column] = locate(columns[column], rows * widths[column])
    with cython.nogil:
        for first in range(0, rows, 32):  # so that the records stay in the cache from one column to the next
            at: Size = 0
            for column in range(widths.shape[0]):
                width: Size = widths[column]
                cells = cython.cast(cython.p_uchar, cython.cast(cython.size_t, addresses[column]))
                cell, field = cells + first * width, cython.address(records[first * size + at])
                if to_records:
                    copy_each(field, size, cell, width, width, min(32, rows - first))
                else:
                    copy_each(cell, width, field, size, width, min(32, rows - first))
                at += width


def join(
    arrays: list, starts: Integers, stops: Integers, width: Size, addresses: WordsOut, out: BytesOut
) -> None:
    """out = arrays[0][starts[0]:stops[0]], arrays[1][starts[1]:stops[1]] ..., for cells of `width` bytes.

    NumPy's own would release the GIL for each piece, and wait for it again. `addresses` is room to work in.
    """
    assert len(arrays) == len(starts) == len(stops) == len(addresses)
    piece: Size
    length: Size
    filled: Size = 0
    for piece in range(starts.shape[0]):
        assert 0 <= starts[piece] <= stops[piece]
        addresses[piece] = locate(arrays[piece], stops[piece] * width)
        filled += (stops[piece] - starts[piece]) * width
    assert filled == len(out)
    filled = 0
    with cython.nogil:
        for piece in range(starts.shape[0]):
            if length := (stops[piece] - starts[piece]) * width:
                source: Text = cython.cast(Text, cython.cast(cython.size_t, addresses[piece]))
                memcpy(cython.address(out[filled]), source + starts[piece] * width, length)
                filled += length


def join_offsets(offsets: IntegersOut, lengths: Integers, starts: IntegersOut, stops: IntegersOut) -> None:
    """From the offsets of some pieces of text to those of the pieces joined, in place.

    A piece of `lengths[n]` rows comes with one offset more. `starts` and `stops` become where its bytes are.
    """
    assert len(lengths) == len(starts) == len(stops) and sum(lengths) + len(lengths) == len(offsets) > 0
    piece: Size
    row: Size
    first: Size = 0  # of the piece's rows, among all
    filled: Integer = 0
    shift: Integer
    with cython.nogil:
        for piece in range(lengths.shape[0]):
            starts[piece], stops[piece] = offsets[first + piece], offsets[first + piece + lengths[piece]]
            shift = filled - starts[piece]
            for row in range(first, first + lengths[piece]):
                offsets[row] = offsets[row + piece] + shift
            first, filled = first + lengths[piece], stops[piece] + shift
        offsets[first] = filled
