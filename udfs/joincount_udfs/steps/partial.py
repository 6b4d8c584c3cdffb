"""What reducing some partitions gives, besides the answers that it sends to t1's rows."""

from collections.abc import Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from joincount_udfs.match import sums
from joincount_udfs.match.matching import merge_groups, no_matches
from joincount_udfs.match.packed import Tally
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.columns import runs_within, spelled_out, text_bytes
from joincount_udfs.model.plan import Operation, Plan
from joincount_udfs.model.rows import Answers, State
from joincount_udfs.shuffle.blocks import Block, Role

_COUNTS = (Operation.COUNT, Operation.EXCLUDED, Operation.REPEATS)


class Partial(NamedTuple):
    pairs: int = 0
    tallies: tuple[tuple[int, Tally], ...] = ()  # of packed partitions, by their numbers
    groups: tuple[Answers, ...] = ()  # to which other partitions may add: the total, or some hot keys

    @property
    def join_size(self) -> int:
        """The size of the join, once all the partials are merged."""
        in_order = [tally for _, tally in sorted(self.tallies)]
        return self.pairs + (reduce(Tally.then, in_order).pairs if in_order else 0)

    def totals(self, plan: Plan) -> tuple[State, ...]:
        states = merge_groups(self.groups, plan).states if self.groups else no_matches(plan, 1)
        return (sums.parts_of_integer(self.join_size), *states[1:])

    def hot_key_answers(self, plan: Plan) -> list[Block]:
        if not (plan.lists_every_key and self.groups):
            return []
        return list(answer_blocks(merge_groups(self.groups, plan), plan))


def merge(partials: Iterable[Partial]) -> Partial:
    """In any order and any tree."""
    parts = list(partials)
    return Partial(
        sum(part.pairs for part in parts),
        tuple(tally for part in parts for tally in part.tallies),
        tuple(group for part in parts for group in part.groups),
    )


def merge_as_they_come(partials: Iterable[Partial], plan: Plan) -> Partial:
    """Groups are added up on the way, since every partition may bring a long key or extreme."""
    parts: list[Partial] = []
    nbytes = 0
    for part in partials:
        parts.append(part)
        nbytes += sum(groups.nbytes for groups in part.groups)
        if nbytes > plan.limits.block_bytes:
            merged = merge(parts)
            parts, nbytes = [merged._replace(groups=(merge_groups(merged.groups, plan),))], 0
    return merge(parts)


def answer_blocks(answers: Answers, plan: Plan) -> Iterator[Block]:
    """Addressed to the pages of t1 that have these rows."""
    if not plan.has_text_extremes:
        yield _answer_block(answers, plan)
        return
    sizes = text_bytes(answers._replace(keys=()).to_columns())
    for start, stop in runs_within(sizes, plan.limits.block_bytes):
        yield _answer_block(answers.take(np.arange(start, stop)), plan)


def _answer_block(answers: Answers, plan: Plan) -> Block:
    pages = np.right_shift(answers.numbers, plan.limits.page_bits)
    states = (
        {
            name: _narrowed(part) if fold.quantity.operation in _COUNTS else spelled_out(part)
            for name, part in state.items()
        }
        for fold, state in zip(plan.folds, answers.states, strict=True)
    )
    places = (answers.numbers & ((1 << plan.limits.page_bits) - 1)).astype(np.int32)  # the page says the rest
    return Block.of_runs(Role.ANSWERS, Answers(places, tuple(states)).to_columns(), pages)


def _narrowed(counts: Array) -> Array:
    """In half the memory, unless one is huge."""
    fits = counts.dtype == np.int32 or max(counts.max(), -counts.min()) < 2**31
    return counts.astype(np.int32, copy=False) if fits else counts
