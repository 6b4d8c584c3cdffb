"""Shards at http(s) and s3 URLs, each fetched whole by one request, so that Range support does not matter."""

import asyncio
import os
import string
import tempfile
import time
import zlib
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import wait
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from functools import cache
from itertools import count
from typing import IO, TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from joincount_udfs.model.errors import EngineError, scratch_error
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read import bodies, retry_after

if TYPE_CHECKING:
    from aiohttp import ClientRequest
    from fsspec import AbstractFileSystem

REQUEST_SECONDS = 30.0  # to connect, and between two reads
ATTEMPTS = 3
CONCURRENT_REQUESTS = 32
_PROBE_BYTES = 1 << 20
_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


class _Kept(NamedTuple):
    folder: str
    failures: dict[str, str]  # by URL, so that the next reading does not go through every attempt again


_kept: ContextVar[_Kept | None] = ContextVar("kept", default=None)


def filesystem(url: str) -> "AbstractFileSystem":
    """Made anew where it is used: fsspec's asynchronous filesystems do not survive a fork."""
    try:
        import aiohttp
        import fsspec

        if url.startswith("s3:"):
            timeouts = {"connect_timeout": REQUEST_SECONDS, "read_timeout": REQUEST_SECONDS}
            config = timeouts | {"max_pool_connections": CONCURRENT_REQUESTS}  # the default is 10
            return fsspec.filesystem("s3", config_kwargs=config, use_listings_cache=False)
        timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_SECONDS, sock_read=REQUEST_SECONDS)
        # Quoting a redirect again would break its signature.
        settings = {"timeout": timeout, "trust_env": True, "requote_redirect_url": False}
        return fsspec.filesystem("http", client_kwargs=settings | {"request_class": _request_class()})
    except ImportError:
        raise EngineError(
            "URLs need the remote extra: pip install '.[remote]' in joincount's folder"
        ) from None


@cache
def _request_class() -> "type[ClientRequest]":
    from aiohttp import ClientRequest
    from yarl import URL

    class Request(ClientRequest):  # type: ignore[misc]
        """Quotes only what no request may hold, such as a space that a server left in its redirect."""

        def __init__(self, method: str, url: URL, **options: object) -> None:
            sendable = quote(str(url), safe=string.punctuation, errors="surrogateescape")
            super().__init__(method, URL(sendable, encoded=True), **options)

    return Request


class RequestError(BadDataError):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(_describe(cause))
        is_refusal = getattr(cause, "status", 0) in (400, 401, 403)
        self.is_final = is_refusal or isinstance(
            cause, FileNotFoundError | PermissionError | retry_after.GaveUpError
        )


def _describe(error: BaseException) -> str:
    """Why a request failed, without the libraries' own messages, which repeat the URL and its secrets."""
    if isinstance(error, bodies.NotTheFileError | retry_after.GaveUpError):
        return str(error)
    if isinstance(error, zlib.error):
        return "it arrived damaged"
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    if isinstance(error, PermissionError):
        return "access was denied"
    if isinstance(error, TimeoutError):
        return f"the server was silent for {REQUEST_SECONDS:g} s"
    if isinstance(error, EOFError) or "Payload" in type(error).__name__:
        return "it arrived short"
    if type(error.__cause__).__name__ == "HttpProcessingError":  # aiohttp gives it the status 400
        return "the answer is not valid HTTP"
    status = getattr(error, "status", None)
    return f"the server answered {status}" if status else f"the request failed ({type(error).__name__})"


def kept_copy(shard: FileShard, folder: str, check: Callable[[], None]) -> str:
    """The path of the shard's copy in a run's folder. It is downloaded unless it is there."""
    from hashlib import sha256

    name = sha256(shard.path.encode(errors="surrogateescape")).hexdigest()  # a URL may hold secrets
    path, scratch = os.path.join(folder, name), os.path.dirname(folder)
    if _needs_only_top(shard) and not os.path.exists(path):
        path += ".top"
    if not os.path.exists(path):
        try:
            # Under another name until it is whole, since other processes may share the folder.
            with tempfile.NamedTemporaryFile(buffering=0, dir=folder, delete=False) as file:
                _download(shard, file, scratch, check)
            os.replace(file.name, path)
        except OSError as error:
            check()  # a timeout is an OSError too, and a run that has stopped removes its folder
            raise scratch_error(scratch, error) from None
    return path


def _needs_only_top(shard: FileShard) -> bool:
    """Parquet and zip are read from their end, so even a sample takes the whole file."""
    return shard.probe and not shard.is_parquet and shard.compression != "zip"


def _download(shard: FileShard, target: IO[bytes], scratch: str | None, check: Callable[[], None]) -> None:
    """`target` is in `scratch`, and has no buffer: on a full disk, closing one would fail again."""
    limit = _PROBE_BYTES if _needs_only_top(shard) else None
    files = filesystem(shard.path)
    for attempt in range(1, ATTEMPTS + 1):
        check()
        target.seek(0)
        target.truncate()
        try:
            _complete(_copy(files, shard, target, scratch, limit), files, check)
            return
        except RequestError as error:
            if error.is_final:
                raise
            if attempt == ATTEMPTS:
                raise BadDataError(f"{error.message}, on each of {attempt} attempts") from None
        time.sleep(0.1 * attempt)


def _complete(
    request: Coroutine[None, None, None], files: "AbstractFileSystem", check: Callable[[], None]
) -> None:
    """Run a request on fsspec's event loop, where it can be cancelled when the count is."""
    transfer = asyncio.run_coroutine_threadsafe(request, files.loop)
    try:
        while not wait([transfer], timeout=0.1).done:
            check()
    finally:
        transfer.cancel()
    if error := transfer.exception():
        raise error if isinstance(error, EngineError) else RequestError(error) from None


async def _copy(
    files: "AbstractFileSystem", shard: FileShard, target: IO[bytes], scratch: str | None, limit: int | None
) -> None:
    pieces = _s3_pieces(files, shard) if shard.path.startswith("s3:") else _http_pieces(files, shard)
    async with aclosing(pieces):
        async for data in pieces:
            try:
                while data:
                    data = data[target.write(data) :]
            except OSError as error:
                raise scratch_error(scratch, error) from None
            if limit is not None and target.tell() >= limit:
                return


async def _s3_pieces(files: "AbstractFileSystem", shard: FileShard) -> AsyncGenerator[bytes, None]:
    retry_after.obey_in_s3(await files.set_session())
    size = 0
    async with await files.open_async(shard.path, "rb") as stream:
        while data := await stream.read(bodies.READ_BYTES):
            size += len(data)
            yield data
    if size != shard.size:
        raise EOFError


async def _http_pieces(files: "AbstractFileSystem", shard: FileShard) -> AsyncGenerator[bytes, None]:
    """fsspec's own download would first ask for the size, a second slow request."""
    from yarl import URL

    session = await files.set_session()
    is_quoted = shard.path.isascii() and " " not in shard.path  # quoting again would break a signature
    url = URL(shard.path, encoded=is_quoted)
    headers = {"Accept-Encoding": "gzip" if shard.compression else "gzip, deflate"}
    for attempt in count(1):
        # aiohttp's own decompression does not notice a stream that is cut short.
        async with session.get(url, headers=headers, auto_decompress=False) as response:
            seconds = retry_after.seconds_to_wait(response.status, response.headers, attempt)
            if seconds is None:
                async for data in bodies.file_in(response, shard.compression):
                    yield data
                return
        await asyncio.sleep(seconds)


@contextmanager
def stopped_by(check: Callable[[], None]) -> Iterator[None]:
    """Within the block, this thread's readers give up their downloads when `check` raises."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


@contextmanager
def keeping_in(folder: str) -> Iterator[Mapping[str, str]]:
    """Within the block, this thread's readers keep their downloads in `folder`, and use those they find.

    It gives the downloads that have failed so far: why, by URL.
    """
    token = _kept.set(kept := _Kept(folder, {}))
    try:
        yield kept.failures
    finally:
        _kept.reset(token)


@contextmanager
def fetched(shard: FileShard, scratch: str | None) -> Iterator[IO[bytes]]:
    if kept := _kept.get():
        if failure := kept.failures.get(shard.path):
            raise BadDataError(failure)
        try:
            path = kept_copy(shard, kept.folder, _check.get())
        except BadDataError as error:
            kept.failures[shard.path] = error.message
            raise
        with open(path, "rb", buffering=0) as copy:
            yield copy
        return
    with tempfile.TemporaryFile(buffering=0, dir=scratch) as file:
        _download(shard, file, scratch, _check.get())
        file.seek(0)
        yield file
