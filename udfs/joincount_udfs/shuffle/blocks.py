"""A block is some rows in the order of their partitions. Between processes it travels as Arrow IPC."""

import json
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.keys import Groups
from joincount_udfs.model.arrays import Array, Column, numbers_of, run_starts, to_arrow
from joincount_udfs.model.columns import Columns, concatenate, spelled_out
from joincount_udfs.shuffle.moving import in_order


class Role(StrEnum):
    """What the rows of a block are."""

    T1 = "t1"
    T2 = "t2"
    BOTH = "both"  # rows of a table that is joined with itself
    WORDS = "words"  # packed rows of either table
    SPANS = "spans"  # see hot_keys.py
    SUMMARIES = "summaries"
    ANSWERS = "answers"
    GROUPS = "groups"  # the answers of one page of t1, added up by group
    BYTES = "bytes"  # rows of t1 as they are to be shown, where they cannot be read again


class Block(NamedTuple):
    """The rows from `bounds[n]` to `bounds[n + 1]` are for `addresses[n]`: a partition, or a page of t1."""

    role: Role
    columns: Columns
    addresses: Array
    bounds: Array

    @classmethod
    def for_one(cls, role: Role, columns: Columns, address: int) -> "Block":
        length = len(next(iter(columns.values())))
        return cls(role, columns, np.array([address]), np.array([0, length]))

    @classmethod
    def of_runs(cls, role: Role, columns: Columns, row_addresses: Array) -> "Block":
        starts = run_starts(row_addresses)
        return cls(role, columns, row_addresses.take(starts), np.append(starts, len(row_addresses)))

    @classmethod
    def of_groups(cls, role: Role, columns: Columns, addresses: Groups) -> "Block":
        ordered, bounds = in_order(columns, addresses)
        return cls.of_bounds(role, ordered, 0, bounds)

    @classmethod
    def of_bounds(cls, role: Role, columns: Columns, first_address: int, bounds: Array) -> "Block":
        """For consecutive addresses, some of which may have no rows."""
        filled = np.flatnonzero(bounds[1:] > bounds[:-1])
        return cls(role, columns, filled + first_address, np.append(bounds.take(filled), bounds[-1]))


def to_parcels(block: Block, receivers: Array) -> Iterator[tuple[int, bytes]]:
    """The block divided among the receivers of its addresses."""
    for receiver in sorted(set(receivers.tolist())):
        theirs = np.flatnonzero(receivers == receiver)
        starts, stops = block.bounds.take(theirs), block.bounds.take(theirs + 1)
        pieces = list(map(slice, starts.tolist(), stops.tolist()))
        columns = {
            name: concatenate([column[piece] for piece in pieces]) for name, column in block.columns.items()
        }
        bounds = np.concatenate([[0], np.cumsum(stops - starts)])
        yield receiver, to_parcel(Block(block.role, columns, block.addresses.take(theirs), bounds))


def to_parcel(block: Block) -> bytes:
    forms = {
        name: [column.dtype.str, *column.shape[1:]]
        for name, column in block.columns.items()
        if isinstance(column, np.ndarray)
    }
    header = json.dumps([block.role, block.addresses.tolist(), block.bounds.tolist(), forms])
    arrays = [_to_arrow(column) for column in block.columns.values()]
    batch = pa.RecordBatch.from_arrays(arrays, list(block.columns), metadata={"block": header})
    return b"".join([batch.schema.serialize(), batch.serialize()])


def _to_arrow(column: Column) -> pa.Array:
    if not isinstance(column, np.ndarray):
        return spelled_out(column)
    cells = column.view(np.uint8) if column.dtype == bool else column
    return to_arrow(cells, None, pa.binary(column[0].nbytes))


def from_parcel(parcel: bytes | pa.Buffer) -> Block:
    batch = pa.ipc.open_stream(parcel).read_next_batch()
    role, addresses, bounds, forms = json.loads(batch.schema.metadata[b"block"])
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    for name, (dtype, *shape) in forms.items():
        columns[name] = numbers_of(columns[name], (dtype, tuple(shape)))
    return Block(Role(role), columns, np.array(addresses), np.array(bounds))
