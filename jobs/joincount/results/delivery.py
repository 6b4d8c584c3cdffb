"""Hand an answer over in the form that was asked for: a number, a table of t1's kind, or a file."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from joincount.engines import Engine, Job, Reduced, Render
from joincount.planning import outputs
from joincount.query.query import Query
from joincount.results.destination import Destination, Folder
from joincount.results.presentation import ordered, selected
from joincount.sources import frames
from joincount.sources.pipes import PipedTable
from joincount.sources.spooled import SpooledTable
from joincount.sources.tables import MemoryTable
from joincount_udfs.match.measures import measure_all
from joincount_udfs.model.arrays import numbers_of, to_arrow
from joincount_udfs.model.plan import T1, Output, Per
from joincount_udfs.model.report import Report
from joincount_udfs.model.units import POSITION
from joincount_udfs.read.sizes import in_batches
from joincount_udfs.steps.shown import NOTHING

_POSITIONS = pa.schema([(POSITION, pa.int64())])


def deliver(
    query: Query,
    engine: Engine[Any],
    job: Job,
    reduced: Reduced[Any],
    report: Report,
    destination: Destination | Folder | None,
) -> object:
    """The count, a table, or None if the table was written."""
    join_size = reduced.partial.join_size if reduced.partial else None
    if query.is_number and not destination:
        return join_size
    with engine.run.phase("finish"):
        measured = outputs.measured_schema(job.plan, job.tables, report, join_size)
        answer = _Delivery(query, engine, job, reduced, destination).deliver(measured, report)
    return join_size if query.is_number else answer


class _Delivery:
    def __init__(
        self,
        query: Query,
        engine: Engine[Any],
        job: Job,
        reduced: Reduced[Any],
        destination: Destination | Folder | None,
    ) -> None:
        self.presentation, self.engine = query.presentation, engine
        self.destination = destination if isinstance(destination, Destination) else None
        self.folder = destination if isinstance(destination, Folder) else None
        self.job, self.plan, self.t1, self.reduced = job, job.plan, job.tables[T1], reduced
        self.is_frame = isinstance(self.t1, MemoryTable | SpooledTable)  # its kind is the answer's

    def deliver(self, measured: pa.Schema, report: Report) -> object:
        answer = self._answer(measured, report)
        if not self.folder:
            return answer
        self.folder.write(self._engines_kind(frames.all_columns(answer)) if self.is_frame else answer)
        return None

    def _answer(self, measured: pa.Schema, report: Report) -> object:
        t1, plan = self.t1, self.plan
        if plan.per == Per.TOTAL:
            assert self.reduced.partial
            totals = measure_all(plan, self.reduced.partial.totals(plan), 1, measured)
            return self._whole([pa.Table.from_arrays(totals, schema=measured)], measured)
        if plan.per != Per.GROUP and not self.presentation:
            if isinstance(t1, MemoryTable):
                return self._beside_frame(t1, measured)
            if isinstance(t1, SpooledTable):
                return self._beside_spool(t1, measured)
        is_text = any(place and place.delimiter for place in (self.destination, self.folder))
        output = outputs.output_of(t1, report.tables[T1], plan, measured, is_text)
        # A lazy answer that is returned would be read after the copy of a pipe has gone.
        outlives_input = not self.folder and any(isinstance(table, PipedTable) for table in self.job.tables)
        lazy = self.engine.lazy_tables
        if lazy and not (self.destination or self.is_frame or outlives_input):
            return lazy.answer(self.job, output, self.presentation)
        schema = lazy.schema_of_parts(self.job, output) if lazy else output.schema
        if self.destination and not self.presentation:
            self.destination.write(schema, self._parts(output, self.destination.render))
            return None
        return self._whole(self._parts(output), schema)

    def _parts(self, output: Output, render: Render = lambda part: part) -> Iterable[Any]:
        return self.engine.finish(self.job, self.reduced, output, render)

    def _whole(self, parts: Iterable[pa.Table], schema: pa.Schema) -> object:
        if presentation := self.presentation:
            if presentation.order or presentation.limit is not None:
                parts = [ordered(parts, schema, presentation, self.plan)]
            parts = (selected(part, presentation) for part in parts)
            schema = selected(pa.Table.from_batches([], schema), presentation).schema
        if self.destination:
            self.destination.write(schema, map(self.destination.render, parts))
            return None
        table = _concatenated(parts, schema)
        if isinstance(self.t1, MemoryTable):
            return frames.of_same_kind(self.t1.original, table)
        if isinstance(self.t1, SpooledTable):
            return self.t1.source.own_kind(table)
        return self._engines_kind(table)

    def _engines_kind(self, table: pa.Table) -> object:
        return self.engine.lazy_tables.from_arrow(table) if self.engine.lazy_tables else table

    def _beside_frame(self, t1: MemoryTable, measured: pa.Schema) -> object:
        """At most positions travel, so the frame's columns, types and index come back as they were."""
        plan, is_per_row = self.plan, self.plan.per == Per.ROW
        names = outputs.shown_columns(plan)
        rows = frames.kept_columns(t1.original, names) if names and is_per_row else t1.original
        outputs.refuse_taken_names(frames.column_names(rows) if is_per_row else names or [], plan)
        is_in_order = is_per_row and self.engine.keeps_order
        output = Output(NOTHING if is_in_order else _POSITIONS, measured)
        found = _concatenated(self._parts_in_order(output), output.schema)
        if not is_per_row:
            rows = frames.first_rows(rows, names or [], numbers_of(found.column(0)))
        frame = frames.with_columns(rows, found.remove_column(0))
        if not self.destination:
            return frame
        table = frames.all_columns(frame)
        self.destination.write(table.schema, map(self.destination.render, in_batches(table)))
        return None

    def _beside_spool(self, t1: SpooledTable, measured: pa.Schema) -> object:
        """Here too only positions travel, and the rows are read back a piece at a time."""
        plan, spool = self.plan, t1.spool
        places = t1.source.places(spool.schema.names, outputs.shown_columns(plan))
        no_rows = spool.read(places, 0, 0)
        outputs.refuse_taken_names(no_rows.column_names, plan)

        def parts() -> Iterator[pa.Table]:
            for found in self._parts_in_order(Output(_POSITIONS, measured)):
                measures = found.remove_column(0)
                for rows in self.engine.run.checking(spool.rows_at(places, numbers_of(found.column(0)))):
                    yield frames.with_columns(rows, measures.slice(0, rows.num_rows))
                    measures = measures.slice(rows.num_rows)

        schema = pa.schema([*no_rows.schema, *measured], no_rows.schema.metadata)
        if self.destination:
            self.destination.write(schema, map(self.destination.render, parts()))
            return None
        table, width = _concatenated(parts(), schema), len(places)
        rows = t1.source.with_own_types(table.select(range(width)), spool)
        return frames.with_columns(rows, table.select(range(width, table.num_columns)))

    def _parts_in_order(self, output: Output) -> Iterable[pa.Table]:
        """That of t1's rows. If the engine does not keep it, the output's first column is their position."""
        if self.engine.keeps_order:
            return self._parts(output)
        found = _concatenated(self._parts(output), output.schema)
        return [found.take(to_arrow(np.argsort(numbers_of(found.column(0)))))]


def _concatenated(parts: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    tables = list(parts)
    return pa.concat_tables(tables) if tables else pa.Table.from_batches([], schema)
