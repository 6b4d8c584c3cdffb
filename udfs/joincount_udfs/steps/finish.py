"""Step 4, for per-key and per-row answers: bring the matches back to the rows of t1."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from joincount_udfs.encode.events import Events
from joincount_udfs.model.arrays import Array, parts_of, pc, to_arrow, whole
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import MATCHES, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import POSITION, Unit, fold
from joincount_udfs.read.reader import Batch, Reader
from joincount_udfs.shuffle.store import Store
from joincount_udfs.steps.count import PAGE_SHIFT
from joincount_udfs.steps.scan import UNIT_SHIFT, Check, never_stop


def unit_of_page(page: int) -> int:
    return page >> (UNIT_SHIFT - PAGE_SHIFT)


def finish(
    unit: Unit, plan: Plan, output: Output, answers: Store, check: Check, kept: Iterable[Batch] | None = None
) -> Iterator[Any]:
    """A unit's part of the answer, as Arrow tables. It is read again, unless its batches were kept."""
    if plan.per == "key" and unit.number not in map(unit_of_page, list(answers.partitions)):
        return
    source, report = plan.sides[0].source._replace(verbatim=output.verbatim), Report()
    if output.schema.names == [POSITION]:  # the caller has the rows
        source = source._replace(readings={})
    batches = Reader(unit, source, report, plan.limits.scratch, shows_originals(plan, output)).batches()
    tables = (shown(batch, plan, output) for batch in (batches if kept is None else kept))
    yield from with_matches(tables, unit.number, plan, answers, check)
    if report.fault:  # in a column that the scan did not need, or a file that has changed since
        raise InputError(f"{report.fault.path}: {report.fault.message}")
    if not set(report.tables[0].checksums.values()) <= set(output.checksums):
        raise InputError("a URL of t1 changed during the run; count again")
    require_unchanged(report)


def shows_originals(plan: Plan, output: Output) -> bool:
    return plan.per == "row" or output.verbatim or POSITION in output.schema.names


def require_unchanged(report: Report) -> None:
    """For a second reading of input that has been read without fault."""
    if not report.fits:
        fault = report.fault or report.misfit
        detail = f" ({fault.message})" if fault else ""
        raise InputError(f"the input changed during the run; count again{detail}")


def shown(batch: Batch, plan: Plan, output: Output) -> Any:
    """The batch's columns in the output's order and types; those that this shard lacks are null."""
    originals: dict[str, list[Any]] = {}
    for name, column in batch.originals:
        originals.setdefault(fold(name), []).append(column)
    columns, times_seen = [], Counter[str]()
    for field in output.schema:
        name = fold(field.name)
        found = originals.get(name, [])[times_seen[name] :]
        times_seen[name] += 1
        is_verbatim = found and (output.verbatim or (plan.per == "row" and field.type == found[0].type))
        if name in batch.columns and not is_verbatim:
            column = batch.columns[name]
        else:
            column = found[0] if found else pa.nulls(batch.rows, field.type)
        is_csv_text = column.type == pa.large_string() and field.metadata
        if is_csv_text and not np.diff(parts_of(column := whole(column))[0]).all():  # empty is null
            column = pc.if_else(
                pc.binary_length(column).cast(pa.bool_()), column, pa.scalar(None, column.type)
            )
        try:
            columns.append(column if field.type in (column.type, pa.null()) else column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            message = (
                f"t1's column {quoted(field.name)} ({column.type}) cannot be shown whole as {field.type}"
            )
            raise InputError(f"{message}; drop or cast it first") from None
    return pa.Table.from_arrays(columns, names=output.schema.names)


def with_matches(
    tables: Iterable[Any], unit: int, plan: Plan, answers: Store, check: Check = never_stop
) -> Iterator[Any]:
    row, page = unit << UNIT_SHIFT, None
    for table in tables:
        check()
        while table.num_rows:
            number, start = divmod(row, 1 << PAGE_SHIFT)
            if page != number:
                page, (matches, is_answered) = number, _load_page(answers, number)
            stop = min(start + table.num_rows, 1 << PAGE_SHIFT)
            part = table.slice(0, stop - start).append_column(MATCHES, to_arrow(matches[start:stop]))
            yield part.filter(to_arrow(is_answered[start:stop])) if plan.per == "key" else part
            row, table = row + stop - start, table.slice(stop - start, table.num_rows - (stop - start))


def _load_page(answers: Store, number: int) -> tuple[Array, Array]:
    matches, is_answered = np.zeros(1 << PAGE_SHIFT, np.int64), np.zeros(1 << PAGE_SHIFT, bool)
    for block in answers.pop(number):
        assert isinstance(block.events, Events) and block.events.rows is not None
        places = block.events.rows & ((1 << PAGE_SHIFT) - 1)
        np.add.at(matches, places, block.events.values)
        is_answered[places] = True
    return matches, is_answered
