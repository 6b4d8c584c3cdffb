"""Tables at http(s) and s3 URLs."""

import asyncio
import os
import re
from collections.abc import Sequence
from functools import cache

from joincount.running.run import Run, result_of
from joincount.running.threads import Threads
from joincount.sources.listing import describe_file, without_secrets
from joincount.sources.s3 import list_s3
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read import remote

SCHEMES = ("http://", "https://", "s3://")
_UNKNOWN_SIZE = 16 << 20  # asking would cost a slow server's delay once more


@cache
def _keep_working_at_exit(loop: asyncio.AbstractEventLoop) -> None:
    """Hosts and proxies are looked up in the loop's pool, and a future may outlast its script."""
    loop.set_default_executor(Threads(remote.CONCURRENT_REQUESTS, "lookup"))


def list_url(url: str, run: Run) -> list[FileShard]:
    _keep_working_at_exit(remote.filesystem(url).loop)
    if url.startswith("s3:"):
        return list_s3(url, run)
    label = without_secrets(url)
    if "*" in label:
        raise InputError(
            f"{label}: a web server cannot be listed; name each file, or use {{0..9}} in the URL"
        )
    urls = [url]
    numbered = re.search(r"\{(?P<first>\d{1,6})\.\.(?P<last>\d{1,6})\}", url)
    if numbered and (numbers := range(int(numbered["first"]), int(numbered["last"]) + 1)):
        width = len(numbered["first"])
        urls = [url.replace(numbered[0], str(number).zfill(width), 1) for number in numbers]
    return [describe_file(one, without_secrets(one), _UNKNOWN_SIZE, None) for one in urls]


def download_all(files: Sequence[FileShard], folder: str, run: Run) -> dict[str, FileShard]:
    """Local copies, by URL. Fetched at once, they take about as long as the slowest."""
    distinct = list({file.path: file for file in files}.values())
    failures: list[InputError] = []

    def check() -> None:
        run.check()
        if failures:
            raise failures[0]

    def fetch(file: FileShard) -> FileShard:
        try:
            path = remote.kept_copy(file, folder, check)
        except BadDataError as error:
            failures.append(InputError(f"{file.label}: {error.message}"))
            raise failures[0] from None
        run.advance()
        return file._replace(path=path, size=os.path.getsize(path))

    with (
        run.phase("fetch", len(distinct)),
        Threads(remote.CONCURRENT_REQUESTS) as pool,
        run.stopping_on_error(),
    ):
        copies = map(result_of, [pool.submit(fetch, file) for file in distinct])
        return {file.path: copy for file, copy in zip(distinct, copies, strict=True)}
