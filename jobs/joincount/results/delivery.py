"""Hand a per-key or per-row answer over in the form that was asked for."""

from typing import Any

import numpy as np
import pyarrow as pa

from joincount.engines import Engine
from joincount.planning.planner import Planner
from joincount.planning.shown import answer_schema, key_columns, output_of_files, refuse_matches_column
from joincount.results.destination import Destination
from joincount.sources import frames
from joincount.sources.tables import FileTable, MemoryTable
from joincount_udfs.model.arrays import numbers_of
from joincount_udfs.model.plan import Output, Plan
from joincount_udfs.model.units import POSITION
from joincount_udfs.read.typed import BATCH_ROWS


def deliver(engine: Engine, plan: Plan, planner: Planner, destination: Destination | None) -> Any:
    t1 = planner.tables[0]
    with engine.run.phase("finish"):
        if isinstance(t1, MemoryTable):
            frame = _answer_for_frame(engine, plan, t1)
            if not destination:
                return frame
            table = frames.all_columns(frame)
            parts = (table.slice(start, BATCH_ROWS) for start in range(0, table.num_rows, BATCH_ROWS))
            return destination.write(table.schema, map(destination.render, parts))
        output = None
        if isinstance(t1, FileTable):
            output = output_of_files(
                t1, planner.report.tables[0], plan, bool(destination and destination.delimiter)
            )
        return engine.answer(plan, output, destination)


def _answer_for_frame(engine: Engine, plan: Plan, t1: MemoryTable) -> Any:
    """Only positions travel, so the frame's columns, types and index come back as they were."""
    refuse_matches_column(frames.column_names(t1.original) if plan.per == "row" else key_columns(plan))
    output = Output(pa.schema([(POSITION, pa.int64())]))
    found = pa.concat_tables(
        [answer_schema(output).empty_table(), *engine.parts(plan, output, lambda part: part)]
    )
    positions, matches = (numbers_of(column) for column in found.columns)
    if (positions[1:] < positions[:-1]).any():  # Spark keeps no order
        order = np.argsort(positions)
        positions, matches = positions[order], matches[order]
    rows = t1.original if plan.per == "row" else frames.first_rows(t1.original, key_columns(plan), positions)
    return frames.with_matches(rows, matches)
