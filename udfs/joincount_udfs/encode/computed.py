"""A batch with the columns that its expressions compute."""

from collections.abc import Sequence

import numpy as np

from joincount_udfs.encode.terms import filled, passing
from joincount_udfs.model.arrays import Array
from joincount_udfs.model.datatypes import Filter
from joincount_udfs.model.formulas import Step
from joincount_udfs.model.plan import T1, Plan
from joincount_udfs.read.reader import Batch


def with_steps(batch: Batch, steps: Sequence[Step]) -> Batch:
    """For rows that `with_computed` has already accepted."""
    if not steps:
        return batch
    from joincount_udfs.encode.expressions.evaluation import Evaluated

    return batch._replace(columns=Evaluated(batch.rows, batch.columns, steps).columns)


def with_computed(batch: Batch, plan: Plan, table: int) -> Batch:
    """Raises NoValueError if an expression fails for a row that nothing else leaves out."""
    side = plan.sides[table]
    if not side.steps:
        return batch
    from joincount_udfs.encode.expressions.evaluation import Evaluated  # a plain count loads none of them

    found = Evaluated(batch.rows, batch.columns, side.steps)
    batch = batch._replace(columns=found.columns)
    if not found.has_failures:
        return batch

    def not_left_out(filters: Sequence[Filter], required: Sequence[str] = ()) -> Array:
        tests = [(one.term.column, passing(batch, [one])) for one in filters]
        tests += [(name, filled(batch, [name])) for name in required]
        rows = np.ones(batch.rows, bool)
        for name, is_kept in tests:
            if is_kept is not None:
                rows &= is_kept | found.failed(name)
        return rows

    grouping = plan.grouping if table == T1 else None
    in_groups = not_left_out(grouping.filters if grouping else ())
    counted = not_left_out(side.filters, side.required) & in_groups
    compared = [*side.keys, *side.unequal, *side.values, *(one.term for one in side.filters)]
    found.require_values([*side.required, *(name for term in compared for name in term.columns)], counted)
    for wanted in side.inputs:
        names = [one.term.column for one in wanted.filters] + ([wanted.column] if wanted.column else [])
        found.require_values(names, counted & not_left_out(wanted.filters))
    if grouping:
        found.require_values(
            [term.column for term in grouping.terms], counted if plan.drops_unmatched else in_groups
        )
    return batch
