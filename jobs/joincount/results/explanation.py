"""`explain`: what a count would do, from the sample alone."""

from dataclasses import dataclass
from typing import Any

from joincount.driver import opened
from joincount.options import Options
from joincount.planning.csv_types import kind_of_reading
from joincount.planning.estimates import Sample
from joincount.planning.planner import Planner
from joincount.run import Run
from joincount_udfs.model.errors import printable
from joincount_udfs.shuffle.cuts import split_leads


@dataclass(frozen=True, repr=False)
class TableEstimate:
    source: str
    layouts: list[str]
    types: dict[str, str]
    rows: int
    distinct_keys: int
    largest_key_rows: int


@dataclass(frozen=True, repr=False)
class Explanation:
    """Every number is an estimate, unless the sample was the whole table."""

    condition: str
    t1: TableEstimate
    t2: TableEstimate
    pairs: int  # with equal keys: what a hash join would visit
    hot_keys: int  # those that are cut over several partitions
    partitions: int
    engine: str
    workers: int
    strategy: str
    reason: str

    def __str__(self) -> str:
        lines = [("condition", self.condition)]
        for name, table in (("t1", self.t1), ("t2", self.t2)):
            lines += [(name, "; ".join([table.source, *table.layouts]))]
            lines += [("  columns", ", ".join(f"{column}: {kind}" for column, kind in table.types.items()))]
            lines += [("  rows", f"about {table.rows:,}")]
            lines += [
                (
                    "  keys",
                    f"about {table.distinct_keys:,}; the largest has about {table.largest_key_rows:,} rows",
                )
            ]
        lines += [("pairs", f"about {self.pairs:,} with equal keys")]
        lines += [
            ("hot keys", f"{self.hot_keys:,}, each cut by ranges of its values" if self.hot_keys else "none")
        ]
        lines += [("engine", f"{self.engine}, {self.workers} at a time, {self.partitions:,} partitions")]
        lines += [("strategy", f"{self.strategy}: {self.reason}")]
        return printable("\n".join(f"{label:<11}{' '.join(text.split())}" for label, text in lines))

    __repr__ = __str__

    def _repr_html_(self) -> str:
        import html

        return f"<pre>{html.escape(str(self))}</pre>"


def explain(t1: Any, t2: Any, options: Options) -> Explanation:
    with opened(t1, t2, options, Run()) as (engine, planner):
        planner.probe_count = max(planner.probe_count, 128)
        sample = planner.sample()
        while sample.plan.survey or planner.sample_has_faults:  # only the whole input can tell
            if engine.survey(sample.plan, planner):
                break
            sample = planner.sample()
        plan = engine.complete(sample)
        return Explanation(
            planner.evidence.condition.text,
            _estimate(0, sample, planner),
            _estimate(1, sample, planner),
            round(sample.pairs()[0]),
            len(split_leads(plan.cuts)),
            plan.partitions,
            engine.name,
            engine.workers,
            engine.strategy,
            engine.reason,
        )


def _estimate(table: int, sample: Sample, planner: Planner) -> TableEstimate:
    source, (_, seen, rows) = sample.plan.sides[table].source, sample.tables[table]
    types = {
        column: " or ".join(kind.label for kind in source.kinds.get(column) or [kind_of_reading(reading)])
        for column, reading in source.readings.items()
    }
    layouts = sorted({description for _, description in (seen.headers | seen.bare).values()})
    keys = round(sample.distinct_keys(table)), round(sample.largest_key_rows(table))
    return TableEstimate(planner.tables[table].describe(), layouts, types, round(rows), *keys)
