"""The files of a table in S3."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextvars import ContextVar
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from joincount.running.run import Run
from joincount.sources import listing, logs
from joincount.sources.listing import Entry
from joincount.sources.names import TEXT_SUFFIXES
from joincount_udfs.model.errors import CountCancelledError, InputError, JoinCountError
from joincount_udfs.model.units import FileShard
from joincount_udfs.read import remote, retry_after

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

# fsspec runs each request in the context of the thread that asked for it.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)
# The URLs of a list share most of their folders, so each run asks about a folder once.
_logs_seen: WeakKeyDictionary[Run, dict[str, list[logs.Log]]] = WeakKeyDictionary()


def list_s3(url: str, run: Run) -> list[FileShard]:
    label = listing.without_secrets(url)
    if "@" in url.split("/")[2] or re.match(r"s3://[^/]*:", url):
        raise InputError(f"{label}: give S3 credentials in the AWS environment variables, not in the URL")
    bucket = _Bucket(remote.filesystem(url), _logs_seen.setdefault(run, {}))
    try:
        entries = _stoppably(lambda: bucket.data_at(url.rstrip("/")), run)
    except JoinCountError:
        raise
    except PermissionError:
        raise InputError(
            f"{label}: access was denied; an object needs s3:GetObject, and a folder or a glob also "
            "s3:ListBucket, without which S3 says the same of an object that does not exist"
        ) from None
    except Exception as error:
        raise InputError(f"{label}: {remote.RequestError(error).message}") from None
    files = [listing.describe_file(e.path, e.path, e.size, None, e.below) for e in entries]
    return listing.checked(files, label)


def _stoppably(list_files: Callable[[], list[Entry]], run: Run) -> list[Entry]:
    """fsspec's calls block, so they get a thread that the run need not wait for, and that asks no further."""
    outcome: Future[list[Entry]] = Future()
    abandoned = threading.Event()

    def work() -> None:
        _abandoned.set(abandoned)
        try:
            outcome.set_result(list_files())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=work, name="s3-listing", daemon=True).start()
    try:
        while not wait([outcome], timeout=0.1).done:
            run.check()
    finally:
        abandoned.set()
    return outcome.result()


def _stop_if_abandoned(**_: object) -> None:
    abandoned = _abandoned.get()
    if abandoned and abandoned.is_set():
        raise CountCancelledError("the listing was cancelled")


class _Bucket:
    def __init__(self, files: "AbstractFileSystem", logs_seen: dict[str, list[logs.Log]]) -> None:
        self.files, self.logs_seen = files, logs_seen
        self.listed_folder: str | None = None  # one that was listed whole, so that its logs cost no request
        self.listed: dict[str, int] = {}

    def data_at(self, url: str) -> list[Entry]:
        client = self.files.connect()
        client.meta.events.register("request-created.s3", _stop_if_abandoned, unique_id="joincount")
        retry_after.obey_in_s3(client)
        root = listing.glob_root(url)
        if root == url or ("*" not in url and self._has(url)):  # as on a disk, `week [1]` may be a name
            root, globs = url + "/", []
            sizes = self._list_named(url)
        else:
            globs = url[len(root) :].split("/")
            sizes = self._list_glob(url, root)
        paths = sorted(sizes, key=listing.natural_order)
        return listing.data_among(
            [Entry(path, path[len(root) :], sizes[path]) for path in paths], self, globs
        )

    def _find(self, url: str, prefix: str = "") -> dict[str, int]:
        """The size of each object at or under a URL, less the empty ones that stand for folders."""
        found = self.files.find(url, detail=True, prefix=prefix)
        return {
            f"s3://{key}": info["size"]
            for key, info in found.items()
            if info["type"] == "file" and not key.endswith("/")
        }

    def _list_named(self, url: str) -> dict[str, int]:
        """A folder or an object. Reading an object does not take the right to list."""
        try:
            return self._list_whole(url)
        except PermissionError:
            info = self.files.info(url)
            # Some writers mark a folder with an empty object of its name, which must not count as no rows.
            may_be_a_folder = not info["size"] and not url.lower().endswith(TEXT_SUFFIXES)
            if info["type"] != "file" or may_be_a_folder:
                raise
            return {url: info["size"]}

    def _list_whole(self, url: str) -> dict[str, int]:
        self.listed_folder, self.listed = url + "/", self._find(url)
        return self.listed

    def _list_glob(self, url: str, root: str) -> dict[str, int]:
        """As on a disk, a folder that matches brings all that is under it.

        fsspec's own glob would leave out a folder whose listing fails.
        """
        from fsspec.utils import glob_translate

        fixed = re.split(r"[*?[]", url[len(root) :])[0]
        sizes = self._find(root.rstrip("/"), fixed) if fixed else self._list_whole(root.rstrip("/"))
        pattern = re.compile(glob_translate(url))
        return {path: size for path, size in sizes.items() if any(map(pattern.match, logs.ancestors(path)))}

    def logs_in(self, folders: Sequence[str]) -> Iterator[tuple[str, logs.Log]]:
        wanted = set(folders)
        for log in logs.LOGS:
            first_part = log.glob.partition("/")[0]
            holders = set()
            for path in self.listed:
                folder, found, rest = path.rpartition(f"/{first_part}/")
                if found and (log != logs.ICEBERG or fnmatchcase(f"{first_part}/{rest}", log.glob)):
                    holders.add(folder)
            yield from ((folder, log) for folder in sorted(holders & wanted))
        for folder in folders:
            if self.listed_folder and f"{folder}/".startswith(self.listed_folder):
                continue
            if folder not in self.logs_seen:
                self.logs_seen[folder] = [log for log in logs.LOGS if self._holds(folder, log)]
            yield from ((folder, log) for log in self.logs_seen[folder])

    def _holds(self, folder: str, log: logs.Log) -> bool:
        first_part, _, pattern = log.glob.partition("/")
        if not self._has(f"{folder}/{first_part}"):
            return False
        return not pattern or any(
            fnmatchcase(name, pattern) for name in self._names(f"{folder}/{first_part}")
        )

    def _has(self, url: str) -> bool:
        try:
            return bool(self.files.exists(url))
        except PermissionError:  # a reader may be allowed to see nothing but the table
            return False

    def _names(self, folder: str) -> list[str]:
        return [key.rpartition("/")[2] for key in self.files.ls(folder, detail=False)]

    def committed(self, sink: str) -> set[str]:
        folder = f"{sink}/{logs.SINK.glob}"
        return logs.read_sink_log(folder, self._names(folder), self.files.cat_file)

    def dead_parts(self, folder: str, jobs: Mapping[str, str]) -> set[str]:
        try:
            names = self._names(folder)
        except PermissionError:  # an object that was named in full, by a reader who may not list
            return set()
        return logs.read_commits(folder, names, self.files.cat_file, jobs)

    def top(self, path: str, size: int) -> bytes:
        return bytes(self.files.cat_file(path, start=0, end=size))
