"""Hand an answer over in the form that was asked for."""

from typing import Any

import numpy as np
import pyarrow as pa

from joincount.engines import Engine, Job, Reduced
from joincount.planning.shown import key_columns, measured_schema, output_of_files, refuse_taken_names
from joincount.results.destination import Destination
from joincount.sources import frames
from joincount.sources.tables import FileTable, MemoryTable
from joincount_udfs.model.arrays import numbers_of, to_arrow
from joincount_udfs.model.plan import T1, Output, Per
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import POSITION
from joincount_udfs.read.typed import BATCH_ROWS
from joincount_udfs.steps.shown import NOTHING


def deliver(
    engine: Engine[Any], job: Job, reduced: Reduced[Any], report: Report, destination: Destination | None
) -> object:
    """The count, a table, or None if the table was written."""
    plan, t1 = job.plan, job.tables[T1]
    if plan.per == Per.TOTAL:
        assert reduced.partial
        return reduced.partial.join_size
    measured = measured_schema(plan)
    with engine.run.phase("finish"):
        if isinstance(t1, MemoryTable):
            frame = _answer_for_frame(engine, job, reduced, t1, measured)
            if not destination:
                return frame
            table = frames.all_columns(frame)
            parts = (table.slice(start, BATCH_ROWS) for start in range(0, table.num_rows, BATCH_ROWS))
            return destination.write(table.schema, map(destination.render, parts))
        if isinstance(t1, FileTable):
            is_text = bool(destination and destination.delimiter)
            output = output_of_files(t1, report.tables[T1], plan, measured, is_text)
        else:
            output = t1.output(plan, measured)
        if not destination:
            return engine.answer(job, reduced, output)
        schema = engine.written_schema(job, reduced, output)
        return destination.write(schema, engine.finish(job, reduced, output, destination.render))


def _answer_for_frame(
    engine: Engine[Any], job: Job, reduced: Reduced[Any], t1: MemoryTable, measured: pa.Schema
) -> object:
    """At most positions travel, so the frame's columns, types and index come back as they were."""
    plan, is_per_row = job.plan, job.plan.per == Per.ROW
    refuse_taken_names(frames.column_names(t1.original) if is_per_row else key_columns(plan), plan)
    is_in_order = is_per_row and engine.keeps_order
    output = Output(NOTHING if is_in_order else pa.schema([(POSITION, pa.int64())]), measured)
    parts = list(engine.finish(job, reduced, output, lambda part: part))
    found = pa.concat_tables(parts) if parts else pa.Table.from_batches([], output.schema)
    if not engine.keeps_order:
        found = found.take(to_arrow(np.argsort(numbers_of(found[POSITION]))))
    rows = t1.original
    if not is_per_row:
        rows = frames.first_rows(rows, key_columns(plan), numbers_of(found[POSITION]))
    return frames.with_matches(rows, numbers_of(found.column(1)))
