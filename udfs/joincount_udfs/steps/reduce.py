"""Step 2: match the rows of one partition. One that is too large for memory is cut again first."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from functools import reduce as fold_left

import numpy as np

from joincount_udfs.encode.keys import Groups, number_keys
from joincount_udfs.match import folds, sums
from joincount_udfs.match.matching import Matched, group, match, merge_groups, states_by_group
from joincount_udfs.match.packed import Tally, tally_words
from joincount_udfs.match.sorting import sort_rows
from joincount_udfs.model.columns import Columns, concatenate_columns
from joincount_udfs.model.plan import T1, Cuts, Plan
from joincount_udfs.model.rows import LONG_ROW_BYTES, Answers, Rows
from joincount_udfs.shuffle import hot_keys, packing
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.cuts import Sampled, choose_cuts, quantiles
from joincount_udfs.shuffle.routing import route
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.partial import Partial, answer_blocks
from joincount_udfs.steps.scan import Check, never_stop
from joincount_udfs.steps.whole_keys import parts_of_question

# The rows at which a partition is quickest for each row: small enough for a core's cache, and large enough
# for Python's share of the work not to show.
PARTITION_ROWS = 200_000
_FEWEST_PIECES, _MOST_PIECES = 4, 128
_SAMPLED_FOR_A_PIECE = 64
_ROLES_OF_ROWS = (Role.T1, Role.T2, Role.BOTH)
_MOST_ROUNDS = 20  # of cutting again; only keys that were made to defeat the hash get this far


def working_bytes(plan: Plan, row_bytes: float, t1_share: float, are_keys_whole: bool) -> float:
    """About the memory that a row takes while its partition is matched."""
    for_boxes = sum(48 + 24 * len(window.bounds) for window in plan.windows if window.second)
    for_text = 2 * max(row_bytes - LONG_ROW_BYTES, 0)
    parts = plan.limits.sum_parts
    kept_parts = 0 if are_keys_whole and _rounds_at_once(plan) else sum(parts)
    for_states = 16 * (len(plan.windows) + len(plan.folds) + kept_parts)
    return 3 * row_bytes + 48 + t1_share * for_states + 24 * max(parts, default=0) + for_boxes + for_text


def _rounds_at_once(plan: Plan) -> bool:
    """Whether a row of a whole key has one answer, to which no other is added."""
    return plan.shows_rows and not plan.sides[T1].unequal


def reduce(
    partition: Partition, number: int, plan: Plan, emit: Callable[[Block], None], check: Check = never_stop
) -> Partial:
    """Answers for rows and for whole keys go to `emit`."""

    def send(answers: Answers) -> None:
        for block in answer_blocks(answers, plan):
            emit(block)

    reducer = _Reducer(plan, send, check)
    if partition.has(Role.WORDS):
        return Partial(tallies=((number, reducer.tally(partition)),))
    groups = reducer.reduce(partition, number, plan.cuts, is_whole=True)
    return Partial(reducer.pairs, groups=tuple(groups))


def _pieces(partition: Partition, fitting: int) -> int:
    return min(max(2 * partition.length // fitting + 1, _FEWEST_PIECES), _MOST_PIECES)


class _Reducer:
    def __init__(self, plan: Plan, send: Callable[[Answers], None], check: Check) -> None:
        self.plan, self.limits, self.send, self.check = plan, plan.limits, send, check
        self.pairs = 0

    def reduce(self, partition: Partition, number: int, cuts: Cuts, is_whole: bool) -> list[Answers]:
        """Returns the groups to which other partitions may add.

        `is_whole` says that `cuts` divide whole keys, and not one range of a hot key.
        """
        self.check()
        is_whole = is_whole and number < cuts.hashed
        if partition.has(Role.SPANS):
            return self._spans(partition, cuts)
        t1_role, t2_role = (Role.BOTH, Role.BOTH) if partition.has(Role.BOTH) else (Role.T1, Role.T2)
        if not partition.has(t1_role) or not (partition.has(t2_role) or self.plan.lists_every_key):
            return []
        if partition.length <= self._rows_that_fit(partition, is_whole) or cuts.seed == _MOST_ROUNDS:
            groups = self._in_memory(partition, is_whole)
        else:
            groups = self._cut_again(partition, cuts.seed + 1, is_whole)
        if self.plan.lists_every_key and (key := hot_keys.key_of_partition(cuts, number)):
            return [answers._replace(keys=key) for answers in groups]
        return groups

    def _rows_that_fit(self, partition: Partition, is_whole: bool) -> int:
        t1_share = 1 - partition.lengths[Role.T2] / partition.length
        row_bytes = working_bytes(self.plan, partition.nbytes / partition.length, t1_share, is_whole)
        return int(self.limits.partition_bytes / row_bytes) + 2

    def _in_memory(self, partition: Partition, is_whole: bool) -> list[Answers]:
        t1 = Rows.from_columns(partition.gather(Role.BOTH if partition.has(Role.BOTH) else Role.T1))
        t2 = t1 if partition.has(Role.BOTH) else None
        if partition.has(Role.T2):
            t2 = Rows.from_columns(partition.gather(Role.T2))
        matched = match(t1, t2, self.plan, is_whole and _rounds_at_once(self.plan))
        return self._deliver(matched, t1._replace(keys=()) if is_whole else t1, is_whole)

    def _spans(self, partition: Partition, cuts: Cuts) -> list[Answers]:
        some = self._rows_that_fit(partition, is_whole=False)
        summaries = hot_keys.merge_summaries(partition.groups(Role.SUMMARIES, some), self.plan, cuts)
        groups: list[Answers] = []
        for spans in self._checked(partition.groups(Role.SPANS, min(some, 1 << 17))):
            t1 = Rows.from_columns(spans)
            matched = Matched(
                hot_keys.answer_spans(spans, t1, summaries, self.plan), number_keys(t1.keys, t1.length)
            )
            groups = self._merged(groups + self._deliver(matched, t1, is_whole=False))
        return groups

    def _deliver(self, matched: Matched, t1: Rows, is_whole: bool) -> list[Answers]:
        """From an answer for each row to what was asked for."""
        states, groups = matched
        self.pairs += sums.total_of(states[0])
        if t1.numbers is None:
            if len(self.plan.folds) == 1:
                return []
            total = states_by_group(states, Groups.one(t1.length), self.plan)
            return [Answers(np.zeros(1, np.int64), total).spelled_out()]
        if t1.groups is not None:
            states = folds.without_beaten_text(self.plan, states, number_keys([t1.groups], t1.length))
        answers = Answers(t1.numbers, states, t1.keys)
        if self.plan.lists_every_key:
            answers = group(answers, groups, self.plan)
            if not is_whole:
                return [answers.spelled_out()]
            answers = answers.take(sort_rows(Groups.one(groups.size), answers.numbers).rows)  # and so by page
        self.send(answers)
        return []

    def _merged(self, groups: list[Answers]) -> list[Answers]:
        return [merge_groups(groups, self.plan)] if len(groups) > 1 else groups

    def _cut_again(self, partition: Partition, seed: int, is_whole: bool) -> list[Answers]:
        """The sample was unlucky, or the input is too large for one round of cuts."""
        fitting = self._rows_that_fit(partition, is_whole)
        groups: list[Answers] = []
        cuts = self._cuts_of(partition, fitting, seed)
        with self._divided(
            partition, fitting, lambda columns, role: route(Rows.from_columns(columns), role, self.plan, cuts)
        ) as store:
            for number in store.addresses():
                piece = store[number]
                if piece.length < partition.length or number >= cuts.hashed:
                    groups = self._merged(groups + self.reduce(piece, number, cuts, is_whole))
                elif self.plan.keeps_keys_whole:
                    self._in_parts(piece, fitting // 2)
                else:  # every key has the same hash
                    groups = self._in_memory(piece, is_whole)
        if is_whole and self.plan.lists_every_key and groups:
            self.send(groups.pop())
        return groups

    def _cuts_of(self, partition: Partition, fitting: int, seed: int) -> Cuts:
        pieces, samples = _pieces(partition, fitting), []
        for role in filter(partition.has, _ROLES_OF_ROWS):
            rows = Rows.from_columns(self._sample(partition, role, fitting))
            samples += [Sampled(side, rows, 1.0) for side in (Role.T1, Role.T2) if role in (side, Role.BOTH)]
        sampled = sum(sample.rows.length for sample in samples)
        cuts = choose_cuts(samples, self.plan, pieces, sampled / pieces / 2, seed)
        return cuts._replace(spanning=min(cuts.spanning, 1))

    def _sample(self, partition: Partition, role: Role, fitting: int) -> Columns:
        wanted = _pieces(partition, fitting) * _SAMPLED_FOR_A_PIECE
        return concatenate_columns(list(self._checked(partition.sample(role, wanted, fitting // 2))))

    @contextmanager
    def _divided(
        self, partition: Partition, fitting: int, blocks_of: Callable[[Columns, Role], Iterable[Block]]
    ) -> Iterator[Store]:
        with closing(Store(self.limits.partition_bytes // 4, self.limits.scratch)) as store:
            for role in filter(partition.has, (*_ROLES_OF_ROWS, Role.WORDS)):
                for columns in self._checked(partition.groups(role, fitting // 2)):
                    for block in blocks_of(columns, role):
                        store.put(block)
            yield store

    def _in_parts(self, partition: Partition, some: int) -> None:
        for part in parts_of_question(partition, self.plan, some, self.check):
            reducer = _Reducer(part.plan, partial(part.pass_on, self.send), self.check)
            reducer.reduce(part.rows, 0, Cuts(), is_whole=False)
            self.pairs += reducer.pairs if 0 in part.folds else 0

    def tally(self, partition: Partition) -> Tally:
        assert self.plan.cuts.packing
        fitting = self.limits.partition_bytes // 16 + 2
        if partition.length > fitting:
            sample = self._sample(partition, Role.WORDS, fitting)["word"]
            cuts = quantiles(sample, np.ones(len(sample)), _pieces(partition, fitting))
            with self._divided(
                partition, fitting, lambda columns, _: [packing.route_words(columns["word"], cuts, 0)]
            ) as store:
                if len(numbers := sorted(store.addresses())) > 1:
                    return fold_left(Tally.then, (self.tally(store[number]) for number in numbers))
        words = partition.gather(Role.WORDS)["word"]
        return tally_words(words, self.plan.cuts.packing.value_bits + 1, packing.t2_bit(self.plan))

    def _checked(self, groups: Iterator[Columns]) -> Iterator[Columns]:
        for columns in groups:
            self.check()
            yield columns
