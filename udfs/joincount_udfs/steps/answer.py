"""From the states of t1's rows to the rows of the answer. Engines call this, and need not know its shape.

Each unit of t1 gives *parts*. A part is some finished rows; or, in an answer per group, a block of unfinished
groups, to which other units may add.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias, TypeVar, cast

import pyarrow as pa

from joincount_udfs.model.arrays import table_from_bytes, table_to_bytes
from joincount_udfs.model.plan import Output, Per, Plan
from joincount_udfs.shuffle.blocks import Block, from_parcel, to_parcel
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.finish import finish
from joincount_udfs.steps.groups import group_rows, merge_all_groups
from joincount_udfs.steps.scan import Check, never_stop

Part: TypeAlias = pa.Table | Block
T = TypeVar("T")


def parts_of_unit(
    shown: Iterable[pa.Table],
    unit: int,
    plan: Plan,
    output: Output,
    answers: Store,
    check: Check = never_stop,
) -> Iterator[Part]:
    """`shown` has the unit's rows, in the order in which they were scanned."""
    if plan.per == Per.GROUP:
        return group_rows(shown, unit, plan, answers, check)
    return finish(shown, unit, plan, output, answers, check)


def rendered(part: Part, render: Callable[[pa.Table], T]) -> T | Block:
    """As early as can be, so that many threads share the work."""
    return part if isinstance(part, Block) else render(part)


def assembled(
    parts: Iterable[T | Block], plan: Plan, output: Output, render: Callable[[pa.Table], T], check: Check
) -> Iterable[T]:
    """The answer, from the rendered parts of all units."""
    if plan.per == Per.GROUP:
        return map(render, merge_all_groups(cast(Iterable[Block], parts), plan, output, check))
    return cast(Iterable[T], parts)


def part_to_bytes(part: Part) -> bytes:
    return to_parcel(part) if isinstance(part, Block) else table_to_bytes(part)


def part_from_bytes(data: bytes, plan: Plan) -> Part:
    return from_parcel(data) if plan.per == Per.GROUP else table_from_bytes(data)
