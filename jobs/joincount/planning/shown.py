"""Which columns of t1 a per-key or per-row answer shows."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.csv

from joincount.sources.tables import FileTable
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, Output, Per, Plan
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.units import fold
from joincount_udfs.read.csv.spellings import arrow_type

_FROM_CSV = {"from": "csv"}


def key_columns(plan: Plan) -> list[str]:
    return list(dict.fromkeys(key.column for key in plan.sides[T1].keys))


def refuse_taken_names(shown: Iterable[str], plan: Plan) -> None:
    taken = set(map(fold, shown))
    for measure in plan.measures:
        if fold(measure.name) in taken:
            raise InputError(
                f"t1 already has a column named {measure.name}, which the answer would need; rename it"
            )


def measured_schema(plan: Plan) -> pa.Schema:
    return pa.schema([(measure.name, pa.int64()) for measure in plan.measures])


def output_of_files(
    table: FileTable, seen: TableReport, plan: Plan, measured: pa.Schema, is_text: bool
) -> Output:
    """Every column that any shard has, in order of first appearance."""
    readings, verbatim = plan.sides[T1].source.readings, is_text and plan.per == Per.ROW

    def text_field(name: str) -> pa.Field:
        reading = readings.get(fold(name))
        return pa.field(
            name, arrow_type(reading) if reading and not verbatim else pa.large_string(), True, _FROM_CSV
        )

    layouts = seen.headers | seen.bare
    shapes = [list(map(text_field, names)) for names in sorted(layouts, key=layouts.__getitem__)]
    for schema in sorted(seen.schemas, key=seen.schemas.__getitem__):
        shapes.append(
            [pa.field(field.name, field.type) for field in pa.ipc.read_schema(pa.py_buffer(schema))]
        )
    fields: dict[tuple[str, int], pa.Field] = {}
    for shape in shapes:
        times_seen = Counter[str]()
        for field in shape:
            times_seen[fold(field.name)] += 1
            place = fold(field.name), times_seen[fold(field.name)]
            fields[place] = _unified(fields.get(place, field), field)
    for name in (*(name for file in table.files for name, _ in file.folders), *readings):
        fields.setdefault((fold(name), 1), text_field(name))
    if plan.per == Per.KEY:
        keys = (fields[column, 1] for column in key_columns(plan))
        shown = [key.with_type(getattr(key.type, "value_type", key.type)) for key in keys]
    else:
        shown = list(fields.values())
    refuse_taken_names((field.name for field in shown), plan)
    return Output(pa.schema(shown), measured, verbatim, tuple(seen.checksums.values()))


def _unified(known: pa.Field, other: pa.Field) -> pa.Field:
    if known.type == other.type:
        return known
    try:
        schemas = [pa.schema([known]), pa.schema([other.with_name(known.name)])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        raise InputError(
            f"t1's column {quoted(known.name)} is {known.type} in one file and {other.type} in another"
        ) from None
