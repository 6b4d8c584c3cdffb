"""Holds blocks by partition: in memory up to a limit, and in a scratch file beyond it."""

import os
import tempfile
import threading
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import IO, Any

from joincount_udfs.model.errors import scratch_error
from joincount_udfs.shuffle.blocks import Block, from_bytes, from_parcel, to_buffers

_MAX_BUFFERS = 1024  # for one call of pwritev


class Partition:
    def __init__(self, store: "Store") -> None:
        self.store = store
        self.held: list[Block] = []
        self.extents = array("q")  # offset and size of each spilled block
        self.lengths = [0, 0]  # events of each table
        self.nbytes = 0
        self.carry = 0

    def __iter__(self) -> Iterator[Block]:
        yield from self.held
        for offset, size in zip(self.extents[0::2], self.extents[1::2], strict=True):
            assert self.store.file
            yield from_bytes(os.pread(self.store.file.fileno(), size, offset))


class Store:
    """Safe for many threads. Its file has no name, so nobody else can open it and no crash leaves it."""

    def __init__(self, memory_bytes: int, scratch: str | None) -> None:
        self.room, self.scratch = memory_bytes, scratch
        self.partitions: defaultdict[int, Partition] = defaultdict(lambda: Partition(self))
        self.file: IO[bytes] | None = None
        self.spilled_bytes = 0
        self._lock = threading.Lock()

    def put(self, numbered_blocks: Iterable[tuple[int, Block]]) -> None:
        """The blocks of one call are kept or spilled together, since they share their memory."""
        blocks = [(number, block, block.events.nbytes) for number, block in numbered_blocks]
        nbytes = sum(size for _, _, size in blocks)
        with self._lock:
            is_kept = nbytes <= self.room
            self.room -= nbytes * is_kept
            for number, block, size in blocks:
                partition = self.partitions[number]
                partition.carry += block.carry
                partition.lengths[block.table] += block.events.length
                partition.nbytes += size
                if is_kept and block.events.length:
                    partition.held.append(block)
        if not is_kept:
            self._spill([(number, block) for number, block, _ in blocks if block.events.length])

    def put_parcel(self, parcel: bytes) -> None:
        self.put(from_parcel(parcel))

    def _spill(self, blocks: list[tuple[int, Block]]) -> None:
        bodies = [to_buffers(block) for _, block in blocks]
        buffers = [buffer for body in bodies for buffer in body if len(buffer)]
        try:
            with self._lock:
                self.file = self.file or tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
                offset = self.spilled_bytes
                for (number, _), body in zip(blocks, bodies, strict=True):
                    size = sum(map(len, body))
                    self.partitions[number].extents.extend((self.spilled_bytes, size))
                    self.spilled_bytes += size
            _write(self.file.fileno(), buffers, offset)
        except OSError as error:
            raise scratch_error(self.scratch, error) from None

    def pop(self, number: int) -> Partition:
        with self._lock:
            return self.partitions.pop(number, None) or Partition(self)

    def close(self) -> None:
        self.partitions.clear()
        if self.file:
            self.file.close()


def _write(file: int, buffers: list[Any], offset: int) -> None:
    for start in range(0, len(buffers), _MAX_BUFFERS):
        some = buffers[start : start + _MAX_BUFFERS]
        written, size = os.pwritev(file, some, offset), sum(map(len, some))
        while written < size:  # a short write, as just before a disk is full
            written += os.pwrite(file, b"".join(some)[written:], offset + written)
        offset += size
