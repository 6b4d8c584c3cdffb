"""Standard input and pipes. A table is read more than once, so their bytes are first copied to files."""

import os
import re
import selectors
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, NamedTuple

from joincount.sources import listing
from joincount.sources.host import Host
from joincount.sources.tables import FileTable
from joincount_udfs.model.errors import InputError, scratch_error
from joincount_udfs.model.units import FileShard

_READ_BYTES = 1 << 20


class PipedTable(FileTable):
    """Some of its files are copies, which go when the run ends."""


class _Copy(NamedTuple):
    label: str
    descriptor: int  # of the pipe
    file: IO[bytes]


def is_pipe(path: str) -> bool:
    if _descriptor_of(path) is not None:
        return True
    try:
        return stat.S_ISFIFO(_status_of(path).st_mode)
    except (OSError, ValueError):  # the listing tells what is wrong with it
        return False


def _descriptor_of(path: str) -> int | None:
    """Such a path is not opened again: a socket cannot be, and a pipe would wait for a new writer."""
    if path in ("-", "/dev/stdin"):
        return 0
    found = re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", path)
    return int(found[1]) if found else None


def _status_of(path: str) -> os.stat_result:
    descriptor = _descriptor_of(path)
    return os.stat(os.path.expanduser(path)) if descriptor is None else os.fstat(descriptor)


def copied(paths: Iterable[str], host: Host) -> dict[str, FileShard]:
    """A file for each of these pipes, labelled as the pipe. One that is named twice is read once."""
    copies: dict[tuple[int, int], _Copy] = {}  # by device and inode
    copy_of: dict[str, _Copy] = {}
    with ExitStack() as opened:
        with _writing(host):
            folder = host.private_folder()
        for path in paths:
            label = "standard input" if _descriptor_of(path) == 0 else path
            with _reading(label):
                status = _status_of(path)
            identity = (status.st_dev, status.st_ino)
            if identity not in copies:
                descriptor = _open(path, label, opened)
                with _writing(host):
                    file = open(os.path.join(folder, str(len(copies))), "xb", buffering=0)  # noqa: SIM115
                copies[identity] = _Copy(label, descriptor, opened.enter_context(file))
            copy_of[path] = copies[identity]
        _drain(copies.values(), host)
    host.stack.enter_context(_advising_a_shared_folder([copy.label for copy in copies.values()]))
    return {path: _described(copy) for path, copy in copy_of.items()}


def _open(path: str, label: str, opened: ExitStack) -> int:
    descriptor = _descriptor_of(path)
    if descriptor is None:
        with _reading(label):  # without waiting for the writer, which may be busy with the other table
            descriptor = os.open(os.path.expanduser(path), os.O_RDONLY | os.O_NONBLOCK)
        opened.callback(os.close, descriptor)
    if os.isatty(descriptor):
        raise InputError(f"{label} is a terminal; pipe a CSV table into joincount, or name a file")
    return descriptor


def _drain(copies: Collection[_Copy], host: Host) -> None:
    """All at once, since one program may write them in any order."""
    with selectors.PollSelector() as selector:  # epoll refuses an ordinary file, which standard input may be
        for copy in copies:
            selector.register(copy.descriptor, selectors.EVENT_READ, copy)
        while selector.get_map():
            host.run.check()
            for key, _ in selector.select(0.1):
                if not _copy_some(key.data, host):
                    selector.unregister(key.fd)


def _copy_some(copy: _Copy, host: Host) -> bool:
    """Returns whether there may be more."""
    with _reading(copy.label):
        try:
            data = os.read(copy.descriptor, _READ_BYTES)
        except BlockingIOError:
            return True
    written = 0
    with _writing(host):
        while written < len(data):  # a write is short just before a disk is full
            written += copy.file.write(data[written:])
    return bool(data)


def _described(copy: _Copy) -> FileShard:
    size = os.path.getsize(copy.file.name)
    if not size:  # a count of 0 would hide that
        raise InputError(
            f"{copy.label} is empty: it was already read, or the program that feeds it wrote nothing"
        )
    # With no time of change, on which the machines that share a folder may disagree.
    return listing.local_file(listing.Entry(os.path.abspath(copy.file.name), "", size), copy.label)


@contextmanager
def _reading(label: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}") from None


@contextmanager
def _writing(host: Host) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise scratch_error(host.limits.scratch, error) from None


@contextmanager
def _advising_a_shared_folder(labels: list[str]) -> Iterator[None]:
    """The reader's own advice is for a file that the user has put somewhere."""
    try:
        yield
    except InputError as error:
        for label in labels:
            if re.match(rf"{re.escape(label)}: (a worker cannot see|cannot be read: Permission)", str(error)):
                raise InputError(
                    f"{label} was copied to the scratch folder, where a worker cannot read it; give "
                    "--scratch a folder that every worker shares, at the same path and as the same user, or "
                    "save the table to shared storage and name it"
                ) from None
        raise
