"""From the body of a server's answer to the bytes of the file that was asked for."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aiohttp import ClientResponse

READ_BYTES = 1 << 20
_TOP_BYTES = 1 << 10  # enough for a gzip header and the first bytes behind it
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW_BITS = 16 + zlib.MAX_WBITS


class NotTheFileError(Exception):
    """The server answered with something other than the whole file."""

    def __init__(self, message: str, status: int = 200) -> None:
        super().__init__(message)
        self.status = status


async def file_in(response: "ClientResponse", compression: str | None) -> AsyncIterator[bytes]:
    """The file in pieces, with the `compression` that its name promises, whatever was done on the way."""
    _require_whole(response)
    top, pieces = await _peeked(response.content.iter_chunked(READ_BYTES))
    # Servers often declare a .gz file's own compression as its encoding.
    if not compression or _is_gzipped_again(top, compression):
        for encoding in reversed(_encodings(response)):
            pieces = _inflated(pieces, encoding)
        top, pieces = await _peeked(pieces)
    is_called_a_page = response.content_type == "text/html"  # some servers say so of every file
    if is_called_a_page and re.match(rb"\s*<(!doctype|html|head|body)", top, re.IGNORECASE):
        raise NotTheFileError("the server sent a web page in its place, perhaps to ask for a login")
    if compression == "gzip" and not _GZIP_MAGIC.startswith(top[:2]):
        pieces = _gzipped(pieces)
    async for data in pieces:
        yield data


async def _peeked(pieces: AsyncIterator[bytes]) -> tuple[bytes, AsyncIterator[bytes]]:
    """The top of a stream, and the whole of it."""
    top = b""
    async for data in pieces:
        top += data
        if len(top) >= _TOP_BYTES:
            break

    async def whole() -> AsyncIterator[bytes]:
        yield top
        async for data in pieces:
            yield data

    return top, whole()


def _is_gzipped_again(top: bytes, compression: str) -> bool:
    """Whether a compressed file has a layer of gzip around it."""
    if not top.startswith(_GZIP_MAGIC):
        return False
    if compression != "gzip":
        return True
    return zlib.decompressobj(_GZIP_WINDOW_BITS).decompress(top, len(_GZIP_MAGIC)) == _GZIP_MAGIC


async def _gzipped(pieces: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """For a .gz that the server has inflated, as Google's storage does. Its readers go by its name."""
    deflater = zlib.compressobj(zlib.Z_BEST_SPEED, wbits=_GZIP_WINDOW_BITS)
    async for data in pieces:
        yield deflater.compress(data)
    yield deflater.flush()


def _require_whole(response: "ClientResponse") -> None:
    if response.status == 404:
        raise FileNotFoundError
    if response.status != 200:
        raise NotTheFileError(f"the server answered {response.status}", response.status)
    part = re.search(r"(?P<first>\d+)-(?P<last>\d+)/(?P<size>\d+)", response.headers.get("Content-Range", ""))
    if part and int(part["last"]) - int(part["first"]) + 1 < int(part["size"]):
        raise NotTheFileError("the server sent only a part of it")


def _encodings(response: "ClientResponse") -> list[str]:
    """The compressions of the body, in the order applied. Servers also name `identity` or `utf-8` here."""
    names = re.findall(r"[\w-]+", ",".join(response.headers.getall("Content-Encoding", ())).lower())
    for name in names:
        if name in ("br", "zstd", "compress"):
            raise NotTheFileError(f"the server sent it in the encoding {name}, which was not asked for")
    return [name for name in names if name in ("gzip", "x-gzip", "deflate")]


async def _inflated(pieces: AsyncIterator[bytes], encoding: str) -> AsyncIterator[bytes]:
    inflater = None
    async for data in pieces:
        while data:
            if inflater is None or inflater.eof:  # gzip may have several members
                inflater = zlib.decompressobj(_window_bits(encoding, data))
            yield inflater.decompress(data, READ_BYTES)
            data = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            await asyncio.sleep(0)  # a little may inflate to a lot, and meanwhile the count may be cancelled
    if inflater is not None:
        yield inflater.flush()
    if inflater is None or not inflater.eof:
        raise EOFError


def _window_bits(encoding: str, top: bytes) -> int:
    """How zlib is told which header to expect. Some servers send deflate with none."""
    if encoding != "deflate":
        return _GZIP_WINDOW_BITS
    has_header = top[0] & 0x0F == zlib.DEFLATED
    return zlib.MAX_WBITS if has_header else -zlib.MAX_WBITS
