"""Plans, units and results as JSON, for engines that must not unpickle what a message names."""

import base64
import dataclasses
import json
from collections import Counter
from enum import Enum
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.match import packed
from joincount_udfs.model import datatypes, formulas, plan, report, rows, units
from joincount_udfs.model.arrays import table_from_bytes, table_to_bytes
from joincount_udfs.steps import partial, tasks

_RECORDS = {
    name: kind
    for module in (datatypes, formulas, plan, report, rows, units, packed, partial, tasks)
    for name, kind in vars(module).items()
    if isinstance(kind, type)
    and (hasattr(kind, "_fields") or dataclasses.is_dataclass(kind) or issubclass(kind, Enum))
}
_BUILDERS: dict[str, Any] = {
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "set": lambda *items: set(items),
    "dict": lambda *pairs: dict(pairs),
    "Counter": lambda *pairs: Counter(dict(pairs)),
    "bytes": base64.b64decode,
    "numbers": lambda dtype, shape, data: np.frombuffer(data, dtype).reshape(shape),
    "table": table_from_bytes,
    "array": lambda table: table.column(0).combine_chunks(),
    "schema": lambda data: pa.ipc.read_schema(pa.py_buffer(data)),
    **_RECORDS,
}


def dumps(value: Any) -> str:
    return json.dumps(_flatten(value))


def loads(text: str) -> Any:
    return _build(json.loads(text))


def _flatten(value: Any) -> Any:
    if isinstance(value, Enum):
        return [type(value).__name__, value.value]
    if value is None or isinstance(value, bool | int | float | str):
        return value
    name, parts = type(value).__name__, value
    if isinstance(value, bytes):
        parts = [base64.b64encode(value).decode()]
    elif isinstance(value, np.ndarray):
        name, parts = "numbers", [value.dtype.str, value.shape, value.tobytes()]
    elif isinstance(value, pa.Table):
        name, parts = "table", [table_to_bytes(value)]
    elif isinstance(value, pa.Array):
        name, parts = "array", [pa.table([value], names=["_"])]
    elif isinstance(value, pa.Schema):
        name, parts = "schema", [value.serialize().to_pybytes()]
    elif isinstance(value, dict):
        parts = value.items()
    elif dataclasses.is_dataclass(value):
        parts = vars(value).values()
    return [name, *map(_flatten, parts)]


def _build(value: Any) -> Any:
    return _BUILDERS[value[0]](*map(_build, value[1:])) if isinstance(value, list) else value
