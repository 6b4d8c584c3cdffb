"""Distinct values for a key that does not fit in memory, a piece of t1 against a piece of t2 at a time.

Repeats cannot be added up over ranges of the compared value, but they can over sets of the counted one.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import numpy as np

from joincount_udfs.match import keys
from joincount_udfs.match.matching import match, no_matches, states_by_group
from joincount_udfs.model.arrays import Column
from joincount_udfs.model.columns import compare, concatenate_columns
from joincount_udfs.model.plan import Fold, Operation, Plan, Quantity
from joincount_udfs.model.rows import Answers, Rows, State, states_from_columns, states_to_columns
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Partition, Store
from joincount_udfs.steps.scan import Check

_MOST_PIECES, _MOST_ROUNDS = 256, 8


def match_in_pieces(partition: Partition, plan: Plan, some: int, check: Check) -> Iterator[Answers]:
    """With no more than `some` rows of either table in memory."""
    t1_role, t2_role = (Role.BOTH, Role.BOTH) if partition.has(Role.BOTH) else (Role.T1, Role.T2)

    most_bytes = 2 * some * partition.nbytes / partition.length

    def rows_of(source: Partition, role: Role) -> Iterator[Rows]:
        for columns in source.groups(role, some):
            check()
            yield Rows.from_columns(columns)

    def over(t1: Rows, pieces: Iterator[Rows], wanted: dict[int, Fold]) -> dict[int, State]:
        """Some of the plan's folds, combined over pieces of t2."""
        part = plan._replace(folds=tuple(wanted.values()))
        total, twice = (
            no_matches(part, t1.length),
            keys.KeyNumbers(np.tile(np.arange(t1.length), 2), t1.length),
        )
        for t2 in pieces:
            rows = {"number": t1.numbers}
            both = [rows | states_to_columns(states) for states in (total, match(t1, t2, part)[0])]
            total = states_by_group(states_from_columns(concatenate_columns(both), len(total)), twice, part)
        return dict(zip(wanted, total, strict=True))

    by_input: dict[int | None, dict[int, Fold]] = {}
    for number, fold in enumerate(plan.folds):
        is_repeats = fold.quantity.operation == Operation.REPEATS
        by_input.setdefault(fold.quantity.input if is_repeats else None, {})[number] = fold
    with ExitStack() as stack:
        divided = {
            counted: list(
                _divide(lambda: rows_of(partition, t2_role), counted, plan, some, most_bytes, stack)
            )
            for counted in by_input
            if counted is not None
        }
        for t1 in rows_of(partition, t1_role):
            states = over(t1, rows_of(partition, t2_role), by_input[None])
            for counted, pieces in divided.items():
                wanted = by_input[counted]
                whole = (Rows.from_columns(piece.gather(Role.T2)) for piece, is_one in pieces if not is_one)
                states |= over(t1, whole, wanted)
                counts = {n: Fold(Quantity(Operation.COUNT), fold.selection) for n, fold in wanted.items()}
                for piece in (piece for piece, is_one in pieces if is_one):
                    # All but one of a slice's rows of this value are repeats.
                    for number, count in over(t1, rows_of(piece, Role.T2), counts).items():
                        states[number] = {0: states[number].get(0, 0) + np.maximum(count[0] - 1, 0)}
            assert t1.numbers is not None
            yield Answers(t1.numbers, tuple(states[number] for number in range(len(plan.folds))))


def _divide(
    read: Callable[[], Iterator[Rows]],
    counted: int,
    plan: Plan,
    some: int,
    most_bytes: float,
    stack: ExitStack,
    seed: int = 1,
) -> Iterator[tuple[Partition, bool]]:
    """t2 in pieces that share no counted value. Each fits in memory, or is flagged as having one value."""
    count = min(2 * sum(rows.length for rows in read()) // some + 2, _MOST_PIECES)
    store = stack.enter_context(closing(Store(0, plan.limits.scratch)))
    for rows in read():
        included = np.flatnonzero(~rows.excluded[counted])
        if len(included):
            rows = rows.take(included)
            pieces = (keys.hash_keys([rows.inputs[counted]], seed) >> np.uint64(32)).astype(int) % count
            order = pieces.argsort(kind="stable")
            store.put(Block.of_runs(Role.T2, rows.take(order).to_columns(), pieces.take(order)))
    for number in store.addresses():
        piece = store[number]

        def read_piece(piece: Partition = piece) -> Iterator[Rows]:
            return map(Rows.from_columns, piece.groups(Role.T2, some))

        fits = piece.length <= some and piece.nbytes <= most_bytes
        if not fits and _is_one_value(rows.inputs[counted] for rows in read_piece()):
            yield piece, True
        elif fits or seed == _MOST_ROUNDS:
            yield piece, False
        else:
            yield from _divide(read_piece, counted, plan, some, most_bytes, stack, seed + 1)


def _is_one_value(columns: Iterator[Column]) -> bool:
    first = None
    for column in columns:
        first = column[:1] if first is None else first
        if not compare(column, "=", first).all():
            return False
    return True
