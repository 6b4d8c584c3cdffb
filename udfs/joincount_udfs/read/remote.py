"""Shards at http(s) and s3 URLs, each fetched whole by one request, so that Range support does not matter."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from contextvars import ContextVar
from typing import IO, Any

from joincount_udfs.model.errors import EngineError, scratch_error
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard

REQUEST_SECONDS = 30.0  # to connect, and between two reads
ATTEMPTS = 3
_PROBE_BYTES = 1 << 20
_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


def filesystem(url: str) -> Any:
    """Made anew where it is used: fsspec's asynchronous filesystems do not survive a fork."""
    try:
        import aiohttp
        import fsspec

        if url.startswith("s3:"):
            timeouts = {"connect_timeout": REQUEST_SECONDS, "read_timeout": REQUEST_SECONDS}
            return fsspec.filesystem("s3", config_kwargs=timeouts, use_listings_cache=False)
        timeout = aiohttp.ClientTimeout(sock_connect=REQUEST_SECONDS, sock_read=REQUEST_SECONDS)
        return fsspec.filesystem("http", client_kwargs={"timeout": timeout, "trust_env": True})
    except ImportError:
        raise EngineError(
            "URLs need the remote extra: pip install '.[remote]' in joincount's folder"
        ) from None


class RequestError(BadDataError):
    def __init__(self, cause: BaseException) -> None:
        super().__init__(_describe(cause))
        is_refusal = getattr(cause, "status", 0) in (400, 401, 403)
        self.is_final = is_refusal or isinstance(cause, FileNotFoundError | PermissionError)


def _describe(error: BaseException) -> str:
    """Why a request failed, without the libraries' own messages, which repeat the URL and its secrets."""
    if isinstance(error, FileNotFoundError):
        return "it does not exist"
    if isinstance(error, PermissionError):
        return "access was denied"
    if isinstance(error, TimeoutError):
        return f"the server was silent for {REQUEST_SECONDS:g} s"
    if isinstance(error, EOFError) or "Payload" in type(error).__name__:
        return "it arrived short"
    status = getattr(error, "status", None)
    return f"the server answered {status}" if status else f"the request failed ({type(error).__name__})"


def download(shard: FileShard, target: IO[bytes], scratch: str | None, check: Callable[[], None]) -> None:
    """`target` is in `scratch`, and has no buffer: on a full disk, closing one would fail again."""
    limit = _PROBE_BYTES if shard.probe and not shard.is_parquet and shard.compression != "zip" else None
    files = filesystem(shard.path)
    for attempt in range(1, ATTEMPTS + 1):
        check()
        target.seek(0)
        target.truncate()
        try:
            complete(_copy(files, shard, target, scratch, limit), files, check)
            return
        except RequestError as error:
            if error.is_final:
                raise
            if attempt == ATTEMPTS:
                raise BadDataError(f"{error.message}, on each of {attempt} attempts") from None
        time.sleep(0.1 * attempt)


def complete(request: Coroutine[Any, Any, Any], files: Any, check: Callable[[], None]) -> Any:
    """Run a request on fsspec's event loop, where it can be cancelled when the count is."""
    transfer = asyncio.run_coroutine_threadsafe(request, files.loop)
    try:
        while not wait([transfer], timeout=0.1).done:
            check()
    finally:
        transfer.cancel()
    if error := transfer.exception():
        raise error if isinstance(error, EngineError) else RequestError(error) from None
    return transfer.result()


async def _copy(
    files: Any, shard: FileShard, target: IO[bytes], scratch: str | None, limit: int | None
) -> None:
    async def drain(stream: Any) -> None:
        while (limit is None or target.tell() < limit) and (data := await stream.read(1 << 20)):
            try:
                while data:
                    data = data[target.write(data) :]
            except OSError as error:
                raise scratch_error(scratch, error) from None

    if shard.path.startswith("s3:"):
        async with await files.open_async(shard.path, "rb") as stream:
            await drain(stream)
        if limit is None and target.tell() != shard.size:
            raise EOFError
    else:  # fsspec's own download would first ask for the size, a second slow request
        from yarl import URL

        session = await files.set_session()
        is_quoted = shard.path.isascii() and " " not in shard.path  # quoting again would break a signature
        # Servers often declare a .gz file's own compression as its encoding.
        as_stored = {"auto_decompress": False, "headers": {"Accept-Encoding": "identity"}}
        options = as_stored if shard.compression else {}
        async with session.get(URL(shard.path, encoded=is_quoted), **options) as response:
            if response.status == 404:
                raise FileNotFoundError
            response.raise_for_status()
            await drain(response.content)


@contextmanager
def stopped_by(check: Callable[[], None]) -> Iterator[None]:
    """Within the block, this thread's readers give up their downloads when `check` raises."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


@contextmanager
def fetched(shard: FileShard, scratch: str | None) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(buffering=0, dir=scratch) as file:
        download(shard, file, scratch, _check.get())
        file.seek(0)
        yield file
