"""Python's strings as UTF-8, for pandas' columns of objects. Measuring them needs the GIL."""

import cython
from cython.cimports.cpython.ref import PyObject
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.libc.string import memcpy

Size = cython.typedef(cython.Py_ssize_t)
Integers = cython.typedef(cython.const[cython.longlong][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
Words = cython.typedef(cython.const[cython.ulonglong][::1])
WordsOut = cython.typedef(cython.ulonglong[::1])
BytesOut = cython.typedef(cython.uchar[::1])


def measure(addresses: WordsOut, offsets: IntegersOut, is_text: BytesOut) -> None:
    """The addresses come as those of live objects, and become those of their texts, if they are strings."""
    assert len(addresses) == len(is_text) == len(offsets) - 1
    row: Size
    length: Size
    offsets[0] = 0
    for row in range(addresses.shape[0]):
        value = cython.cast(
            object, cython.cast(cython.pointer[PyObject], cython.cast(cython.size_t, addresses[row]))
        )
        length, is_text[row] = 0, type(value) is str
        if is_text[row]:
            addresses[row] = cython.cast(
                cython.size_t, PyUnicode_AsUTF8AndSize(value, cython.address(length))
            )
        offsets[row + 1] = offsets[row] + length


def join(addresses: Words, offsets: Integers, content: BytesOut) -> None:
    assert len(addresses) == len(offsets) - 1 and offsets[len(addresses)] == len(content)
    row: Size
    with cython.nogil:
        for row in range(addresses.shape[0]):
            if length := offsets[row + 1] - offsets[row]:
                source = cython.cast(cython.p_char, cython.cast(cython.size_t, addresses[row]))
                memcpy(cython.address(content[offsets[row]]), source, length)
