"""The pages of a column chunk, from their headers, which are in Thrift's compact form."""

from collections.abc import Iterator
from enum import IntEnum
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from pyarrow.parquet import ColumnChunkMetaData

_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12


class Encoding(IntEnum):
    PLAIN = 0
    PLAIN_DICTIONARY = 2
    RLE = 3
    DELTA_BYTE_ARRAY = 7
    RLE_DICTIONARY = 8


class Page(NamedTuple):
    start: int  # in the file, after the header
    stored_bytes: int
    nbytes: int  # once it is decompressed
    values: int  # with the nulls
    encoding: int
    is_dictionary: bool = False
    level_encoding: int = Encoding.RLE
    level_bytes: int | None = None  # in version 2, where the levels come first and are not compressed
    is_compressed: bool = True

    @property
    def has_indices(self) -> bool:
        """Whether its values are places in the dictionary."""
        return not self.is_dictionary and self.encoding in (
            Encoding.PLAIN_DICTIONARY,
            Encoding.RLE_DICTIONARY,
        )


def pages_of(file: IO[bytes], chunk: "ColumnChunkMetaData") -> Iterator[Page]:
    """Raises ValueError at a header that it does not understand."""
    place, values = chunk.data_page_offset, chunk.num_values
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < place:
        place = chunk.dictionary_page_offset
    while values > 0:
        page = _page_at(file, place)
        if min(page.stored_bytes, page.nbytes, page.values) < 0:
            raise ValueError("a page has a negative size")
        yield page
        place = page.start + page.stored_bytes
        if not page.is_dictionary:
            values -= page.values


def _page_at(file: IO[bytes], place: int) -> Page:
    for window in (256, 16 << 10, 16 << 20):  # statistics can make a header long
        file.seek(place)
        fields: dict[int, int] = {}
        try:
            length = _read_struct(file.read(window), 0, fields)
            return _page(place + length, fields)
        except (IndexError, KeyError):
            continue
    raise ValueError("a page has no header")


def _page(start: int, fields: dict[int, int]) -> Page:
    """The numbers are those of PageHeader in parquet.thrift: 502 is field 2 of the struct in field 5."""
    kind, sizes = fields[1], (start, fields[3], fields[2])
    if kind == _DATA:
        return Page(*sizes, fields[501], fields[502], level_encoding=fields[503])
    if kind == _DICTIONARY:
        return Page(*sizes, fields[701], fields[702], is_dictionary=True)
    if kind == _DATA_V2:
        levels, is_compressed = fields[805] + fields[806], bool(fields.get(807, True))
        return Page(*sizes, fields[801], fields[804], level_bytes=levels, is_compressed=is_compressed)
    raise ValueError("a page is of an unknown kind")


def _read_struct(data: bytes, place: int, fields: dict[int, int], number: int = 0) -> int:
    """Notes its integers and flags in `fields`, and returns where it ends."""
    if number > 100**3:
        raise ValueError("a page's header is nested too deeply")
    while mark := data[place]:
        place += 1
        number, kind = number + (mark >> 4), mark & 15
        if mark < 16:
            raise ValueError("a page's header has its fields out of order")
        if kind in (_I32, _I64, _I16):
            zigzag, place = read_varint(data, place)
            fields[number] = (zigzag >> 1) ^ -(zigzag & 1)
        elif kind == _BINARY:
            length, place = read_varint(data, place)
            place += length
        elif kind == _STRUCT:
            place = _read_struct(data, place, fields, 100 * number)
        elif kind in (_TRUE, _FALSE):
            fields[number] = kind == _TRUE
        else:
            raise ValueError("a page's header has a field of an unknown type")
    return place + 1


def read_varint(data: bytes, place: int) -> tuple[int, int]:
    """A number of seven bits to the byte, and where it ends."""
    number = shift = 0
    while (byte := data[place]) > 127:
        number |= (byte & 127) << shift
        place, shift = place + 1, shift + 7
    return number | byte << shift, place + 1
