"""Time a call that counts, and insist on the right count."""

import statistics
import time
from collections.abc import Callable


def median_seconds(call: Callable[[], int], expected: int, patience: float = 1.0) -> float:
    """The median of three runs, or one run alone if that takes more than `patience` seconds."""
    runs: list[float] = []
    for _ in range(3):
        started = time.perf_counter()
        answer = call()
        runs.append(time.perf_counter() - started)
        check(answer, expected, call)
        if runs[0] > patience:
            break
    return statistics.median(runs)


def check(answer: int, expected: int, source: object) -> None:
    if answer != expected:
        raise RuntimeError(f"{repr(source)[:200]} counted {answer:,}; the answer is {expected:,}")
