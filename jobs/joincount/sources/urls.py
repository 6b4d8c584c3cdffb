"""Tables at http(s) and s3 URLs."""

import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from joincount.run import Run, result_of
from joincount.sources.listing import (
    checked,
    describe_file,
    glob_root,
    is_hidden,
    natural_order,
    refuse_versioned,
    without_secrets,
)
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.report import BadDataError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read import remote

SCHEMES = ("http://", "https://", "s3://")
CONCURRENT_REQUESTS = 32
_UNKNOWN_SIZE = 16 << 20  # asking would cost a slow server's delay once more


def list_url(url: str, run: Run) -> list[FileShard]:
    label = without_secrets(url)
    if not url.startswith("s3:"):
        if "*" in label:
            raise InputError(
                f"{label}: a web server cannot be listed; name each file, or use {{0..9}} in the URL"
            )
        numbered = re.search(r"\{(\d{1,6})\.\.(\d{1,6})\}", url)
        if numbered and int(numbered[1]) <= int(numbered[2]):
            numbers = (str(n).zfill(len(numbered[1])) for n in range(int(numbered[1]), int(numbered[2]) + 1))
            urls = [url.replace(numbered[0], number, 1) for number in numbers]
        else:
            urls = [url]
        return [describe_file(one, without_secrets(one), _UNKNOWN_SIZE, None) for one in urls]
    if "@" in url.split("/")[2] or re.match(r"s3://[^/]*:", url):
        raise InputError(f"{label}: give S3 credentials in the AWS environment variables, not in the URL")
    files, path = remote.filesystem(url), url.removeprefix("s3://").rstrip("/")
    root = glob_root(path) if re.search(r"[*?[]", path) else path + "/"
    listing = files._find(path, detail=True) if root == path + "/" else files._glob(path, detail=True)
    try:
        found = remote.complete(listing, files, run.check)
    except BadDataError as error:
        raise InputError(f"{label}: {error.message}") from None
    below = {
        key: key[len(root) :] for key, info in found.items() if info["type"] == "file" and key[-1] != "/"
    }
    refuse_versioned(label, (part for rest in below.values() for part in rest.split("/")))
    keys = sorted(
        (key for key, rest in below.items() if not any(map(is_hidden, rest.split("/")))), key=natural_order
    )
    return checked(
        [describe_file(f"s3://{k}", f"s3://{k}", found[k]["size"], None, below[k]) for k in keys], label
    )


def download_all(files: Sequence[FileShard], folder: str, run: Run) -> dict[str, FileShard]:
    """Local copies, by URL. Fetched at once, they take about as long as the slowest."""
    distinct = list({file.path: file for file in files}.values())
    failures: list[InputError] = []

    def check() -> None:
        run.check()
        if failures:
            raise failures[0]

    def fetch(number: int, file: FileShard) -> FileShard:
        with open(path := os.path.join(folder, str(number)), "wb", buffering=0) as target:
            try:
                remote.download(file, target, os.path.dirname(folder), check)
            except BadDataError as error:
                failures.append(InputError(f"{file.label}: {error.message}"))
            check()
            run.advance()
            return file._replace(path=path, size=target.tell())

    with (
        run.phase("fetch", len(distinct)),
        ThreadPoolExecutor(CONCURRENT_REQUESTS) as pool,
        run.stopping_on_error(),
    ):
        copies = map(result_of, [pool.submit(fetch, *numbered) for numbered in enumerate(distinct)])
        return {file.path: copy for file, copy in zip(distinct, copies, strict=True)}
