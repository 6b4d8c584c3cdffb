"""Hashing keys, and numbering them. A hash only suggests: the keys themselves decide equality."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from joincount_udfs.loops import folding, hashing, moving
from joincount_udfs.model.arrays import Array, Column, as_int64, parts_of

# Keys are numbered alike under any salt, so this one may be secret, and then no input can crowd a slot.
_SALT = int.from_bytes(os.urandom(8)) | 1


class Groups(NamedTuple):
    """Of some rows: those with one key, say."""

    ids: Array  # int32, for each row
    size: int  # they are below this

    @classmethod
    def one(cls, length: int) -> "Groups":
        return cls(np.zeros(length, np.int32), 1)

    def starts(self) -> Array:
        """Where each would start if the rows were in order of group, and where the last would end."""
        starts = np.zeros(self.size + 1, np.int32)
        moving.count_groups(self.ids, starts)
        return starts

    def places(self, starts: Array) -> Array:
        """Where each row would be then. The rows of a group keep their order."""
        places = np.empty(len(self.ids), np.int32)
        moving.place_rows(self.ids, starts.copy(), places)
        return places

    def chained(self) -> tuple[Array, Array]:
        """The last row of each group, and for each row the one before it in its group; or -1."""
        lasts, previous = np.full(self.size, -1, np.int32), np.empty(len(self.ids), np.int32)
        folding.link(self.ids, lasts, previous)
        return lasts, previous


def hash_keys(keys: Sequence[Column], seed: int) -> Array:
    """A word for each row, which is the same in every process."""
    salt = pow(0x9E3779B97F4A7C15, seed + 2, 2**64)
    hashes = np.full(len(keys[0]), salt, np.uint64)
    for key in keys:
        if isinstance(key, np.ndarray):
            hashing.hash_integers(as_int64(key), hashes)
        else:
            hashing.hash_texts(*parts_of(key), salt, hashes)
    return hashes


def share_out(hashes: Array, shares: int) -> Groups:
    chosen = np.empty(len(hashes), np.int32)
    hashing.share_out(hashes, shares, chosen)
    return Groups(chosen, shares)


def number_keys(keys: Sequence[Column], length: int) -> Groups:
    """A group for each distinct key, in order of first appearance."""
    return number_together([keys], length)


def number_together(tables: Sequence[Sequence[Column]], length: int) -> Groups:
    """The same for the keys of several tables, one after another, of so many rows in all."""
    columns = (_numbered(parts, length) for parts in zip(*tables, strict=True))
    groups = next(columns, None) or Groups.one(length)
    for following in columns:
        groups = _numbered([as_int64(groups.ids) << 32 | following.ids], length)
    return groups


def _numbered(parts: Sequence[Column], length: int) -> Groups:
    are_numbers = isinstance(parts[0], np.ndarray)
    slots, ids = np.full(2 * length + 1, -1, np.int32), np.empty(length, np.int32)
    known = np.empty(length, np.int64) if are_numbers else np.empty((length, 3), np.uintp)
    count, rest = 0, ids
    for part in parts:
        if are_numbers:
            count = hashing.number_integers(as_int64(part), _SALT, slots, known, count, rest[: len(part)])
        else:
            count = hashing.number_texts(*parts_of(part), _SALT, slots, known, count, rest[: len(part)])
        rest = rest[len(part) :]
    return Groups(ids, count)


def find_keys(keys: Sequence[Column], wanted: Sequence[Column]) -> Array:
    """The place of each key among the distinct `wanted`, or -1."""
    count = len(wanted[0])
    places = number_together([wanted, keys], count + len(keys[0])).ids[count:]
    return np.where(places < count, places, np.int32(-1))
