"""Reduce a per-key or per-row answer to a short text that ignores row order and each engine's types."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from benchmarks.contenders.arrow import ARROW_TYPES
from benchmarks.job import ColumnType, Job


def checksum(answer: Any, job: Job) -> str:
    table = pa.table(answer)
    names = job.question.keys if job.question.per == "key" else job.t1.types
    types: dict[str, ColumnType] = {name: job.t1.types[name] for name in names}
    types["matches"] = "int"
    hashes = np.zeros(len(table), np.uint64)
    for name, kind in types.items():
        hashes = (hashes + _words(table[name], kind)) * np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(29)
    return f"{len(table)} rows, checksum {int(hashes.sum()):016x}"


def _words(column: Any, kind: ColumnType) -> NDArray[np.uint64]:
    values = column.cast(ARROW_TYPES[kind]).combine_chunks()
    if kind == "text":
        encoded = values.dictionary_encode()
        words = np.array([zlib.crc32(text.encode()) for text in encoded.dictionary.to_pylist()], np.uint64)
        return np.asarray(words[encoded.indices.to_numpy()], np.uint64)
    return np.asarray(values.view(pa.uint64()).to_numpy(), np.uint64)  # raises on a null
