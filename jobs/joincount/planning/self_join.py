"""A table that is joined with itself is read once, for the columns of both sides."""

from dataclasses import replace

from joincount_udfs.model.plan import T1, T2, Plan
from joincount_udfs.model.report import Report


def reading_once(plan: Plan) -> Plan:
    """The plan as it is, if some column is to be read in two ways."""
    t1, t2 = (side.source for side in plan.sides)
    shared = t1.readings.keys() & t2.readings.keys()
    if not plan.windows or t1.headers != t2.headers or any(t1.readings[c] != t2.readings[c] for c in shared):
        return plan
    if any(set(t1.kinds.get(column, ())) != set(t2.kinds.get(column, ())) for column in shared):
        return plan
    small = tuple(dict.fromkeys(t1.small + t2.small))
    both = t1._replace(readings=t1.readings | t2.readings, kinds=t1.kinds | t2.kinds, small=small)
    both = both._replace(ordered=t1.ordered + t2.ordered)
    return plan._replace(sides=(plan.sides[T1]._replace(source=both), plan.sides[T2]), reads_once=True)


def as_if_read_twice(report: Report, plan: Plan) -> Report:
    """`plan` is the one from before `reading_once`."""
    seen = report.tables[T1]
    tables = (
        replace(
            seen,
            skipped=own.skipped,
            censuses={
                column: found for column, found in seen.censuses.items() if column in side.source.readings
            },
            kinds={column: found for column, found in seen.kinds.items() if column in side.source.readings},
        )
        for side, own in zip(plan.sides, report.tables, strict=True)
    )
    return replace(report, tables=tuple(tables))
