"""Step 2: match the rows of one partition. One that is too large for memory is cut again first."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import reduce as fold_left

import numpy as np

from joincount_udfs.match import sums
from joincount_udfs.match.keys import KeyNumbers, number_keys
from joincount_udfs.match.matching import group, match, merge_groups, states_by_group
from joincount_udfs.match.packed import Tally, tally_words
from joincount_udfs.model.columns import Columns, length_of, take
from joincount_udfs.model.plan import T1, Cuts, Per, Plan
from joincount_udfs.model.rows import LONG_ROW_BYTES, Answers, Rows, State
from joincount_udfs.shuffle import hot_keys, packing
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.cuts import Sampled, choose_cuts, quantiles
from joincount_udfs.shuffle.routing import route
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.partial import Partial, answer_blocks
from joincount_udfs.steps.pieces import match_in_pieces
from joincount_udfs.steps.scan import Check, never_stop

# The rows at which a partition is quickest for each row: small enough for a core's cache, and large enough
# for Python's share of the work not to show.
PARTITION_ROWS = 200_000
_FEWEST_PIECES, _MOST_PIECES = 4, 128
_SAMPLED_FOR_A_PIECE = 64
_FEWEST_SAMPLED = 4  # enough to tell a hot key
_ROLES_OF_ROWS = (Role.T1, Role.T2, Role.BOTH)
_MOST_ROUNDS = 20  # of cutting again; only keys that were made to defeat the hash get this far


def working_bytes(plan: Plan, row_bytes: float) -> float:
    """About the memory that a row takes while its partition is matched."""
    for_boxes = sum(48 + 24 * len(window.bounds) for window in plan.windows if window.second)
    for_text = 2 * max(row_bytes - LONG_ROW_BYTES, 0)
    return 3 * row_bytes + 48 + 16 * len(plan.windows) + 16 * len(plan.folds) + for_boxes + for_text


def reduce(
    partition: Partition, number: int, plan: Plan, emit: Callable[[Block], None], check: Check = never_stop
) -> Partial:
    """Answers for rows and for whole keys go to `emit`."""
    reducer = _Reducer(plan, emit, check)
    if partition.has(Role.WORDS):
        return Partial(tallies=((number, reducer.tally(partition)),))
    groups = reducer.reduce(partition, number, plan.cuts, is_whole=True)
    return Partial(reducer.pairs, groups=tuple(groups))


class _Reducer:
    def __init__(self, plan: Plan, emit: Callable[[Block], None], check: Check) -> None:
        self.plan, self.limits, self.emit, self.check = plan, plan.limits, emit, check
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
        if not partition.has(t1_role) or not (partition.has(t2_role) or self.plan.per == Per.KEY):
            return []
        if partition.length <= self._rows_that_fit(partition) or cuts.seed == _MOST_ROUNDS:
            groups = self._in_memory(partition, is_whole)
        else:
            groups = self._cut_again(partition, cuts.seed + 1, is_whole)
        if self.plan.per == Per.KEY and (key := hot_keys.key_of_partition(cuts, number)):
            return [answers._replace(keys=key) for answers in groups]
        return groups

    def _rows_that_fit(self, partition: Partition) -> int:
        row_bytes = working_bytes(self.plan, partition.nbytes / partition.length)
        return int(self.limits.partition_bytes / row_bytes) + 2

    def _in_memory(self, partition: Partition, is_whole: bool) -> list[Answers]:
        if partition.has(Role.T2):
            *tables, keys = partition.gather_together(Role.T1, Role.T2, shared="key")
            t1, t2 = map(Rows.from_columns, tables)
            states, key_numbers = match(t1, t2, self.plan, list(keys.values()))
        else:
            is_self_join = partition.has(Role.BOTH)
            t1 = Rows.from_columns(partition.gather(Role.BOTH if is_self_join else Role.T1))
            states, key_numbers = match(t1, t1 if is_self_join else None, self.plan)
        numbers = np.zeros(t1.length, np.int64) if t1.numbers is None else t1.numbers
        return self._deliver(Answers(numbers, states, () if is_whole else t1.keys), key_numbers, is_whole)

    def _spans(self, partition: Partition, cuts: Cuts) -> list[Answers]:
        some = self._rows_that_fit(partition)
        summaries = hot_keys.merge_summaries(partition.groups(Role.SUMMARIES, some), self.plan, cuts)
        groups: list[Answers] = []
        for spans in self._checked(partition.groups(Role.SPANS, min(some, 1 << 17))):
            answers = hot_keys.answer_spans(spans, summaries, self.plan)
            key_numbers = number_keys(answers.keys, len(answers.numbers))
            groups = self._merged(groups + self._deliver(answers, key_numbers, is_whole=False))
        return groups

    def _deliver(self, answers: Answers, key_numbers: KeyNumbers, is_whole: bool) -> list[Answers]:
        """From an answer for each row to what was asked for."""
        self.pairs += sums.total_of(answers.states[0])
        if self.plan.per == Per.TOTAL:
            if len(self.plan.folds) == 1:
                return []
            everything = KeyNumbers(np.zeros(len(answers.numbers), np.intp), 1)
            return [Answers(np.zeros(1, np.int64), states_by_group(answers.states, everything, self.plan))]
        if self.plan.per == Per.KEY:
            answers = group(answers, key_numbers, self.plan)
            if not is_whole:
                return [answers]
        elif is_whole and self.plan.per == Per.ROW and not self.plan.sides[T1].unequal:
            answers = answers._replace(states=tuple(self._rounded(answers)))
        self._send(answers)
        return []

    def _send(self, answers: Answers) -> None:
        for block in answer_blocks(answers, self.plan):
            self.emit(block)

    def _rounded(self, answers: Answers) -> Iterator[State]:
        """A sum of doubles that is complete travels as one double."""
        for fold, state in zip(self.plan.folds, answers.states, strict=True):
            if fold.quantity.of_doubles and state:
                state = {sums.ROUNDED: sums.to_doubles(state, len(answers.numbers))}
            yield state

    def _merged(self, groups: list[Answers]) -> list[Answers]:
        return [merge_groups(groups, self.plan)] if len(groups) > 1 else groups

    def _cut_again(self, partition: Partition, seed: int, is_whole: bool) -> list[Answers]:
        """The sample was unlucky, or the input is too large for one round of cuts."""
        fitting = self._rows_that_fit(partition)
        groups: list[Answers] = []
        with closing(Store(self.limits.partition_bytes // 4, self.limits.scratch)) as store:
            cuts = self._cuts_of(partition, fitting, seed)
            self._route(partition, fitting, cuts, store)
            for number in store.addresses():
                piece = store[number]
                if piece.length < partition.length or number >= cuts.hashed:
                    groups = self._merged(groups + self.reduce(piece, number, cuts, is_whole))
                elif self.plan.keeps_keys_whole:
                    for answers in match_in_pieces(piece, self.plan, fitting // 2, self.check):
                        self.pairs += sums.total_of(answers.states[0])
                        self._send(answers)
                else:  # every key has the same hash
                    groups = self._in_memory(piece, is_whole)
        if is_whole and self.plan.per == Per.KEY and groups:
            self._send(groups.pop())
        return groups

    def _cuts_of(self, partition: Partition, fitting: int, seed: int) -> Cuts:
        pieces = min(max(2 * partition.length // fitting + 1, _FEWEST_PIECES), _MOST_PIECES)
        samples = []
        for role in filter(partition.has, _ROLES_OF_ROWS):
            parts = self._sample(partition, role, pieces, fitting // 2)
            rows = Rows.concatenate([Rows.from_columns(part) for part in parts])
            samples += [Sampled(side, rows, 1.0) for side in (Role.T1, Role.T2) if role in (side, Role.BOTH)]
        sampled = sum(sample.rows.length for sample in samples)
        return choose_cuts(samples, self.plan, pieces, sampled / pieces / 2, seed)

    def _route(self, partition: Partition, fitting: int, cuts: Cuts, store: Store) -> None:
        for role in filter(partition.has, _ROLES_OF_ROWS):
            for columns in self._checked(partition.groups(role, fitting // 2)):
                for block in route(Rows.from_columns(columns), role, self.plan, cuts):
                    store.put(block)

    def _sample(self, partition: Partition, role: Role, pieces: int, at_once: int) -> Iterator[Columns]:
        """No more rows than are read `at_once`, and none of them twice, since it may be a long one."""
        random = np.random.default_rng(partition.length)
        size = min(pieces * _SAMPLED_FOR_A_PIECE, max(at_once, _FEWEST_SAMPLED), partition.length)
        owed = 1.0
        for columns in self._checked(partition.groups(role, at_once)):
            length = length_of(columns)
            owed += length * size / partition.length
            if wanted := min(int(owed), length):
                places = random.choice(length, wanted, replace=False)
                yield {name: take(column, places) for name, column in columns.items()}
                owed -= wanted

    def tally(self, partition: Partition) -> Tally:
        assert self.plan.cuts.packing
        fitting = self.limits.partition_bytes // 16 + 2
        if partition.length > fitting:
            pieces = min(max(2 * partition.length // fitting + 1, _FEWEST_PIECES), _MOST_PIECES)
            parts = self._sample(partition, Role.WORDS, pieces, fitting // 2)
            sample = np.concatenate([part["word"] for part in parts])
            cuts = quantiles(sample, np.ones(len(sample)), pieces)
            with closing(Store(self.limits.partition_bytes // 4, self.limits.scratch)) as store:
                for columns in self._checked(partition.groups(Role.WORDS, fitting // 2)):
                    store.put(packing.route_words(np.array(columns["word"]), cuts, 0))
                if len(numbers := sorted(store.addresses())) > 1:
                    return fold_left(Tally.then, (self.tally(store[number]) for number in numbers))
        words = np.require(partition.gather(Role.WORDS)["word"], requirements="W")
        return tally_words(words, self.plan.cuts.packing.value_bits + 1, packing.t2_bit(self.plan))

    def _checked(self, groups: Iterator[Columns]) -> Iterator[Columns]:
        for columns in groups:
            self.check()
            yield columns
