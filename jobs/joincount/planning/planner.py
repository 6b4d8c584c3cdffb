"""Plan from a sample, and plan again whenever a scan shows that the sample misled."""

from collections.abc import Sequence
from itertools import count

import pyarrow as pa

from joincount.planning.csv.quoting import first_doubt
from joincount.planning.estimates import Sample, TableSample
from joincount.planning.facts import Facts, plan_from
from joincount.running.run import Run
from joincount.sources.tables import FileTable, Shard, Table
from joincount_udfs.model.arrays import numbers_of, without_nulls
from joincount_udfs.model.datatypes import Source
from joincount_udfs.model.errors import InputError
from joincount_udfs.model.plan import Plan, Side
from joincount_udfs.model.report import Fault, Report
from joincount_udfs.model.rows import Rows
from joincount_udfs.model.units import Unit
from joincount_udfs.read.reader import Batch, Reader
from joincount_udfs.shuffle.blocks import Role
from joincount_udfs.steps.scan import encoded_rows

_MAX_PLANS = 12  # types only widen, so more than this means that the input keeps changing
_THOROUGH_PROBES = 128
_ROOMY_BYTES = 2 << 30
_SAMPLE_SHARE = 64  # of the memory, for the sample of one table


class Planner:
    def __init__(self, tables: Sequence[Table], facts: Facts, run: Run, probes: int) -> None:
        self.tables, self.facts, self.run, self.probe_count = tables, facts, run, probes
        self.report, self.is_thorough = Report(), False
        self._plans, self._has_scanned = 0, False
        self._clash: InputError | None = None
        self._last: tuple[object, Plan] | None = None  # with the facts that it follows from

    def make_thorough(self) -> None:
        """For when the sample's estimates are themselves the answer."""
        self.probe_count, self.is_thorough = max(self.probe_count, _THOROUGH_PROBES), True

    def _plan(self) -> Plan:
        """If the columns have no common type, one that only reads; the rest of the rows may give them one."""
        sources = self.facts.sources()
        grounds = None if self.facts.csv.censuses else (sources, dict(self.facts.widths))
        if grounds and self._last and self._last[0] == grounds:
            return self._last[1]
        try:
            plan, self._clash = plan_from(self.facts, sources), None
        except InputError as clash:
            if self.facts.csv.are_all_typed:
                raise
            plan, self._clash = _only_reading(sources), clash
        self._last = grounds, plan
        return plan

    def sample(self) -> Sample:
        """The sample teaches types only until a whole scan has; after that it serves the cuts alone."""
        self._plans += 1
        if self._plans > _MAX_PLANS:
            raise InputError("the input kept changing during the run; count again when it is complete")
        plan = self._plan() if self._has_scanned else _only_reading(self.facts.sources())
        most = 1  # the first guesses at the types are cheaper to correct on one probe of each table
        for attempt in count():
            probes = [table.probes(self.probe_count) for table in self.tables]
            batches, reports = zip(*(self._read(t, probes[t][:most], plan) for t in (0, 1)), strict=True)
            # The attempts are limited, since two readings can each fail on the rows that led to the other.
            if not self._has_scanned and attempt < _MAX_PLANS:
                were_misread = self._learn(reports)
                read_with, plan = plan, self._plan()
                if were_misread or _readings(plan) != _readings(read_with):
                    continue
            if most < max(map(len, probes)):
                most = max(map(len, probes))
                continue
            report = Report()
            encoded = [
                [rows for _, rows in encoded_rows(its_batches, 0, [role], plan, report)]
                for its_batches, role in zip(batches, (Role.T1, Role.T2), strict=True)
            ]
            if not report.overflows:
                break
            self.facts.learn(Report(overflows=report.overflows))
            plan = self._plan()
        plan = plan._replace(sides=tuple(map(_with_small_columns, plan.sides, batches)))
        self.sample_has_faults = not all(report.fits for report in reports)
        seen = [reports[table].tables[table] for table in (0, 1)]
        return Sample(
            [
                TableSample(
                    Rows.concatenate(encoded[t]) if encoded[t] else None,
                    seen[t],
                    self.tables[t].estimate_rows(seen[t]),
                )
                for t in (0, 1)
            ],
            plan,
        )

    def _read(self, table: int, shards: Sequence[Shard], plan: Plan) -> tuple[list[Batch], Report]:
        self.run.check()
        report = Report()
        unit = Unit(table, table, self.run.checking(shards))
        most_bytes = min((self.facts.options.memory_limit or _ROOMY_BYTES), _ROOMY_BYTES) // _SAMPLE_SHARE
        batches, nbytes = [], 0
        for batch in Reader(unit, plan.sides[table].source, report, self.facts.options.scratch).batches():
            batches.append(batch)
            nbytes += sum(column.nbytes for column in batch.columns.values())
            if nbytes > most_bytes:  # every probe has a row, however long that is
                break
        return batches, report

    def _learn(self, reports: Sequence[Report]) -> bool:
        for table, report in zip(self.tables, reports, strict=True):
            # Only a fault at the top of a file is sure to be real: elsewhere a probe may start inside quotes.
            is_real = report.fault and not report.fault.start
            if is_real and isinstance(table, FileTable) and not table.is_spark:
                self._read_heads(table, report)
            if self.facts.csv.learn_headers(report):
                self.facts.forget()
                return True
        for report in reports:
            self.facts.learn(report)
        return False

    def _read_heads(self, table: FileTable, report: Report) -> None:
        """Fail at once, unless a shard that was not sampled has the header that explains the fault."""
        plan, heads = self._plan(), Report()
        for number, head in enumerate(table.heads()):
            found = self._read(table.number, [head], plan)[1]
            found.fault = found.fault and found.fault._replace(unit=number)
            heads.add(found)
        headers = heads.tables[table.number].headers
        report.tables[table.number].headers.update(headers)
        if heads.fault and (self.facts.csv.headers[table.number] or not headers):
            self._raise(heads.fault)

    def accept(self, plan: Plan, report: Report) -> bool:
        """Whether the scan with this report stands. If no other plan could do better, raise its fault."""
        self.report = report
        file_tables = [table for table in self.tables if isinstance(table, FileTable)]
        if any(report.uncuttable - table.uncuttable for table in file_tables):
            self._plans -= 1  # this can happen only once for each file
        for table in file_tables:
            table.uncuttable |= report.uncuttable
        if self.facts.csv.learn_headers(report) or report.uncuttable:
            self.facts.forget()
            self._has_scanned = False
            return False
        self._has_scanned = True
        if not report.fault:
            self.facts.learn(report)
            if report.overflows or _types(self._plan()) != _types(plan):
                return False
        doubts = (first_doubt(seen) for seen in report.tables if not report.fault)
        if fault := report.fault or next(filter(None, doubts), None) or report.misfit:
            self._raise(fault)
            return False
        if self._clash:
            raise self._clash
        self.facts.csv.confirm(report)
        return True

    def _raise(self, fault: Fault) -> None:
        """Returns only if the file has to be read once more, from its start, to learn the line."""
        line: int | None = fault.line
        if fault.start and fault.line:
            owners = (t for t in self.tables if any(file.label == fault.path for file in t.files))
            line = next(table for table in owners if isinstance(table, FileTable)).line_of(fault)
        if line is not None:
            place = fault.path + (f", line {line}" if line else "")
            raise InputError(f"{place}: {fault.message}" if place else fault.message)


def _only_reading(sources: Sequence[Source]) -> Plan:
    return Plan(tuple(map(Side, sources)), survey=True)


def _with_small_columns(side: Side, batches: list[Batch]) -> Side:
    def is_small(values: pa.Array) -> bool:
        numbers = numbers_of(without_nulls(values)) if values.type == pa.int64() else None
        return numbers is not None and numbers.min(initial=0) >= 0 and numbers.max(initial=0) < 2**31

    small = (name for name in side.source.readings if all(is_small(batch.columns[name]) for batch in batches))
    return side._replace(source=side.source._replace(small=tuple(small)))


def _readings(plan: Plan) -> list[object]:
    return [(side.source.readings, side.source.kinds, side.source.escaping) for side in plan.sides]


def _types(plan: Plan) -> list[object]:
    return [
        *_readings(plan),
        *((side.terms, side.steps, side.watches) for side in plan.sides),
        plan.grouping.terms,
        plan.windows,
        plan.sorted_categories,
    ]
