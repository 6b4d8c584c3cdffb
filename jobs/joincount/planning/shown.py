"""Which columns of t1 a per-key or per-row answer shows."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.csv

from joincount.sources.tables import FileTable
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import MATCHES, Output, Plan
from joincount_udfs.model.report import TableReport
from joincount_udfs.model.units import fold
from joincount_udfs.read.csv.spellings import arrow_type

_FROM_CSV = {"from": "csv"}


def key_columns(plan: Plan) -> list[str]:
    return list(dict.fromkeys(key.column for key in plan.sides[0].keys))


def refuse_matches_column(names: Iterable[str]) -> None:
    if MATCHES in map(fold, names):
        raise InputError(f"t1 already has a column named {MATCHES}, which the answer would need; rename it")


def output_of_files(table: FileTable, seen: TableReport, plan: Plan, is_text: bool) -> Output:
    """Every column that any shard has, in order of first appearance."""
    readings, verbatim = plan.sides[0].source.readings, is_text and plan.per == "row"

    def text_field(name: str) -> Any:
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
    fields: dict[tuple[str, int], Any] = {}
    for shape in shapes:
        times_seen = Counter[str]()
        for field in shape:
            times_seen[fold(field.name)] += 1
            place = fold(field.name), times_seen[fold(field.name)]
            fields[place] = _unified(fields.get(place, field), field)
    for name in (*(name for file in table.files for name, _ in file.folders), *readings):
        fields.setdefault((fold(name), 1), text_field(name))
    if plan.per == "key":
        keys = (fields[column, 1] for column in key_columns(plan))
        shown = [key.with_type(getattr(key.type, "value_type", key.type)) for key in keys]
    else:
        shown = list(fields.values())
    refuse_matches_column(field.name for field in shown)
    return Output(pa.schema(shown), verbatim, tuple(seen.checksums.values()))


def _unified(known: Any, other: Any) -> Any:
    if known.type == other.type:
        return known
    try:
        schemas = [pa.schema([known]), pa.schema([other.with_name(known.name)])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        raise InputError(
            f"t1's column {quoted(known.name)} is {known.type} in one file and {other.type} in another"
        ) from None


def answer_schema(output: Output) -> Any:
    return pa.schema([*(field.remove_metadata() for field in output.schema), pa.field(MATCHES, pa.int64())])
