"""The columns of t1 that a per-key or per-row answer shows."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from joincount_udfs.model.arrays import ArrowColumn
from joincount_udfs.model.datatypes import caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, Output, Plan
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import POSITION, TableShard, Unit
from joincount_udfs.read.reader import Batch, Reader

NOTHING = pa.schema([("", pa.null())])  # Arrow would lose count of the rows of a table with no columns


def read_again(unit: Unit, plan: Plan, output: Output) -> Iterator[pa.Table]:
    source, report = plan.sides[T1].source._replace(verbatim=output.verbatim), Report()
    is_in_memory = all(isinstance(shard, TableShard) for shard in unit.shards)
    if is_in_memory and output.shown.names in ([POSITION], NOTHING.names):  # only their number matters
        source = source._replace(readings={})
    for batch in Reader(unit, source, report, plan.limits.scratch, shows_originals(plan, output)).batches():
        if not set(report.tables[T1].checksums.values()) <= set(output.checksums):
            raise InputError("a URL of t1 changed during the run; count again")
        yield shown(batch, plan, output)
    require_unchanged(report)


def shows_originals(plan: Plan, output: Output) -> bool:
    if output.shown == NOTHING:
        return False
    return plan.shows_rows or output.verbatim or POSITION in output.shown.names


def require_unchanged(report: Report) -> None:
    """For a second reading of input that has been read without fault."""
    if report.fault:  # in a column that the first did not need, or a file that has changed since
        raise InputError(f"{report.fault.path}: {report.fault.message}")
    if not report.fits:
        detail = f" ({report.misfit.message})" if report.misfit else ""
        raise InputError(f"the input changed during the run; count again{detail}")


def require_fit(report: Report) -> None:
    """For the one reading of a lazy answer, whose plan was made to hold any values."""
    if fault := report.fault or report.misfit:
        raise InputError(fault.message)
    if report.overflows:
        raise InputError("a time is more than 100,000 years away, which a lazy answer cannot compare")


def shown(batch: Batch, plan: Plan, output: Output) -> pa.Table:
    """The batch's columns in the output's order and types; those that this shard lacks are null."""
    originals: dict[str, list[ArrowColumn]] = {}
    for name, column in batch.originals:
        originals.setdefault(caseless(name), []).append(column)
    columns, times_seen = [], Counter[str]()
    for field in output.shown:
        name = caseless(field.name)
        found = originals.get(name, [])[times_seen[name] :]
        times_seen[name] += 1
        is_verbatim = found and (output.verbatim or (plan.shows_rows and field.type == found[0].type))
        if name in batch.columns and not is_verbatim:
            column = batch.columns[name]
        else:
            column = found[0] if found else pa.nulls(batch.rows, field.type)
        try:
            columns.append(column if field.type in (column.type, pa.null()) else column.cast(field.type))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            described = f"t1's column {quoted(field.name)} ({column.type})"
            raise InputError(
                f"{described} cannot be shown whole as {field.type}; drop or cast it first"
            ) from None
    return pa.Table.from_arrays(columns, names=output.shown.names)
