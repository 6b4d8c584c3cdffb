"""Python's strings as UTF-8, for pandas' columns of objects. This is the one loop that keeps the GIL."""

import cython
from cython.cimports.cpython.ref import PyObject
from cython.cimports.cpython.unicode import PyUnicode_AsUTF8AndSize
from cython.cimports.libc.string import memcpy

Size = cython.typedef(cython.Py_ssize_t)
Addresses = cython.typedef(cython.const[cython.size_t][::1])
IntegersOut = cython.typedef(cython.longlong[::1])
BytesOut = cython.typedef(cython.uchar[::1])


def spell_out(objects: Addresses, offsets: IntegersOut, is_text: BytesOut, content: BytesOut) -> int:
    """Copy the strings among some live objects until `content` is full, and return how many are done."""
    assert len(objects) == len(is_text) == len(offsets) - 1
    row: Size
    length: Size
    offsets[0] = 0
    for row in range(objects.shape[0]):
        value: cython.pointer[PyObject] = cython.cast(cython.pointer[PyObject], objects[row])
        length, is_text[row] = 0, cython.cast(cython.p_void, value.ob_type) == cython.cast(cython.p_void, str)
        if is_text[row]:
            text: cython.p_const_char = PyUnicode_AsUTF8AndSize(
                cython.cast(object, value), cython.address(length)
            )
            if offsets[row] + length >= content.shape[0]:
                return row
            memcpy(cython.address(content[offsets[row]]), text, length)
        offsets[row + 1] = offsets[row] + length
    return len(objects)
