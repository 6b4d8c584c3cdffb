"""Watch the CPU, memory and I/O of every process below this one."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

INTERVAL = 0.02


class Sample(NamedTuple):
    """Sums over the tree. CPU, reads and writes are running totals; `time` is Unix time."""

    time: float
    cpu_seconds: float
    resident_bytes: int
    read_bytes: int
    written_bytes: int
    processes: int


def watch(running: Callable[[], bool]) -> list[Sample]:
    """Sample this process's descendants until `running()` is false, and once more after that."""
    cpu: dict[int, float] = {}  # by process id, so that a process that has ended still counts
    samples: list[Sample] = []
    read_so_far = written_so_far = 0
    while True:
        last = not running()
        if len(samples) % 5 == 0:  # listing the tree costs more than reading it
            tree = psutil.Process().children(recursive=True)
        resident = read = written = alive = 0
        for process in tree:
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied), process.oneshot():
                cpu[process.pid] = sum(process.cpu_times()[:2])
                resident += process.memory_info().rss
                io = process.io_counters()  # Linux adds an ended child's I/O to its parent's
                read, written, alive = read + io.read_chars, written + io.write_chars, alive + 1
        read_so_far, written_so_far = max(read, read_so_far), max(written, written_so_far)
        samples.append(Sample(time.time(), sum(cpu.values()), resident, read_so_far, written_so_far, alive))
        if last:
            return samples
        time.sleep(INTERVAL)
