"""Step 3, for an answer per group: add up each page of t1's rows by group, and then merge the pages."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from joincount_udfs.encode import keys
from joincount_udfs.encode.computed import with_steps
from joincount_udfs.encode.decoding import decode
from joincount_udfs.encode.rows import encode_labels
from joincount_udfs.match.matching import group, has_matches, merge_groups, no_matches
from joincount_udfs.match.measures import measure_all
from joincount_udfs.model.arrays import Array, spread
from joincount_udfs.model.columns import take
from joincount_udfs.model.plan import Operation, Output, Plan
from joincount_udfs.model.rows import Answers, take_states
from joincount_udfs.read.reader import Batch
from joincount_udfs.read.typed import plain
from joincount_udfs.shuffle.blocks import Block, Role
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.finish import by_section, states_of_page
from joincount_udfs.steps.scan import Check, never_stop

_PARTITIONS = 256  # groups that do not fit in memory together are merged in so many parts


def group_rows(
    shown: Iterable[pa.Table], unit: int, plan: Plan, answers: Store, check: Check = never_stop
) -> Iterator[Block]:
    """`shown` has the columns of the plan's grouping, for the unit's rows in the order of the scan."""
    for section, start, table in by_section(shown, unit, plan, answers):
        if not start:
            states, answered = states_of_page(section.answers, plan)
        check()
        columns = dict(zip(table.column_names, map(plain, table.columns), strict=True))
        batch = with_steps(Batch(table.num_rows, columns, []), plan.grouping.steps)
        labels, nulls, is_grouped = encode_labels(batch, plan.grouping)
        places = np.arange(start, start + table.num_rows)
        rows = Answers(
            places + section.first_row,
            take_states(states, np.minimum(places, answered - 1)),
            (*labels, *([] if nulls is None else [nulls])),
        )
        rows = _with_unmatched(rows, plan)
        if plan.drops_unmatched:
            rows = rows.take(np.flatnonzero(has_matches(rows.states, len(rows.numbers))))
        elif is_grouped is not None:
            rows = rows.take(np.flatnonzero(is_grouped))
        if len(rows.numbers):
            yield _block(group(rows, keys.number_keys(rows.keys, len(rows.numbers)), plan), len(labels))


def _with_unmatched(rows: Answers, plan: Plan) -> Answers:
    states = list(rows.states)
    for number, fold in enumerate(plan.folds):
        if fold.quantity.operation == Operation.UNMATCHED:
            states[number] = {0: (~has_matches(rows.states, len(rows.numbers))).astype(np.int64)}
    return rows._replace(states=tuple(states))


def _block(groups: Answers, labels: int) -> Block:
    if not labels:
        return Block.for_one(Role.GROUPS, groups.to_columns(), 0)
    partitions = keys.share_out(keys.hash_keys(groups.keys[:labels], seed=0), _PARTITIONS)
    return Block.of_groups(Role.GROUPS, groups.spelled_out().to_columns(), partitions)


def merge_all_groups(
    blocks: Iterable[Block], plan: Plan, output: Output, check: Check = never_stop
) -> Iterator[pa.Table]:
    """The answer. Its groups are in order of first appearance, if they fit in memory together."""
    with closing(Store(plan.limits.store_bytes // 3, plan.limits.scratch)) as store:
        for block in blocks:
            store.put(block)
        merged: list[Answers] = []
        nbytes = 0
        for address in sorted(store):
            partition = store[address]
            groups: list[Answers] = []
            some = int(plan.limits.partition_bytes / 8 * partition.length / partition.nbytes) + 1
            for columns in partition.groups(Role.GROUPS, some):
                check()
                groups = [merge_groups([*groups, Answers.from_columns(columns, len(plan.folds))], plan)]
            merged += groups
            nbytes += groups[0].nbytes
            if nbytes > plan.limits.partition_bytes // 4:
                yield _table(merged, plan, output)
                merged, nbytes = [], 0
        if merged:
            yield _table(merged, plan, output)
        elif not (plan.grouping.labels or store.addresses()):  # a total over no rows is still one row
            yield _table([Answers(np.zeros(1, np.int64), no_matches(plan, 1))], plan, output)


def _table(parts: Sequence[Answers], plan: Plan, output: Output) -> pa.Table:
    """No two of the parts have the same group."""
    groups = Answers.concatenate(parts)
    groups = groups.take(groups.numbers.argsort())
    length, terms = len(groups.numbers), plan.grouping.labels
    nulls: Array = groups.keys[-1] if len(groups.keys) > len(terms) else np.zeros(length, np.int64)
    columns = []
    for place, (term, field) in enumerate(zip(terms, output.schema, strict=False)):
        filled = np.flatnonzero(nulls & (1 << place) == 0)
        label = take(groups.keys[place], filled)
        columns.append(spread(decode(label, term.domain.scale, field.type), filled, length))
    measures = measure_all(plan, groups.states, length, output.measured)
    return pa.Table.from_arrays([*columns, *measures], output.schema.names)
