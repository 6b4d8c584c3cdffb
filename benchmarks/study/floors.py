"""What it costs just to read the shards, and just to parse them, on every core."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.contenders import cores
from benchmarks.study.files import parse


def measure(paths: list[Path]) -> dict[str, float]:
    return {"read the bytes": seconds(read, paths), "parse them with Arrow": seconds(parse, paths)}


def seconds(work: Callable[[Path], object], paths: list[Path]) -> float:
    runs = []
    for _ in range(3):
        started = time.perf_counter()
        with ThreadPoolExecutor(cores()) as pool:
            for _ in pool.map(work, paths):  # each result is dropped at once, so its memory is reused
                pass
        runs.append(time.perf_counter() - started)
    return median(runs)


def read(path: Path) -> None:
    buffer = bytearray(1 << 18)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass
