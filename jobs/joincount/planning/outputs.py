"""The columns of an answer that is a table, and their types."""

from collections import Counter
from collections.abc import Iterable, Sequence

import pyarrow as pa

from joincount.sources.frames import places_of_columns
from joincount.sources.tables import FileTable, Table
from joincount_udfs.match.measures import DEFINITIONS
from joincount_udfs.model.datatypes import DECIMAL_DIGITS, ZONES_APART, Source, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Measure, Operation, Output, Per, Plan, Side
from joincount_udfs.model.report import Report, TableReport
from joincount_udfs.read.spelling.spellings import arrow_type
from joincount_udfs.steps.shown import NOTHING

_SPARKS_EXTRA_DIGITS = 10  # of a sum of decimals


def shown_columns(plan: Plan) -> list[str] | None:
    """Those of t1 in an answer per key or row; None for all of them."""
    t1 = plan.sides[T1]
    return (
        list(dict.fromkeys([key.column for key in t1.keys] if plan.per == Per.KEY else t1.source.kept))
        or None
    )


def refuse_taken_names(shown: Iterable[str], plan: Plan) -> None:
    taken = set(map(caseless, shown))
    for measure in plan.measures:
        if caseless(measure.name) in taken:
            raise InputError(
                f"t1 already has a column named {measure.name}, which the answer would need; "
                "rename it, or give the measure another name with AS, in --select or in aggregate"
            )


def measured_schema(plan: Plan, tables: Sequence[Table], report: Report, join_size: int | None) -> pa.Schema:
    def type_of(measure: Measure) -> pa.DataType:
        term = None if measure.input is None else plan.sides[T2].inputs[measure.input].term
        column = pa.null()
        if term:
            column = _field_of(term.column, tables[T2], report.tables[T2], plan.sides[T2]).type
        result = DEFINITIONS[measure.function].result_type(column)
        if tables[T2].is_spark and measure.function == "sum" and pa.types.is_decimal(result):
            return pa.decimal128(min(column.precision + _SPARKS_EXTRA_DIGITS, DECIMAL_DIGITS), result.scale)
        if result == pa.int64() and Operation.SUM in measure.folds and measure.input is not None:
            t1_rows, t2_rows = (seen.rows for seen in report.tables)
            terms = t2_rows if plan.per == Per.ROW else t1_rows * t2_rows  # the most that one sum can have
            terms = terms if join_size is None else min(terms, join_size)
            if report.magnitudes.get(measure.input, 0) * terms >= 2**63:
                return pa.decimal128(DECIMAL_DIGITS)
        return result

    def field_of(measure: Measure) -> pa.Field:
        if not tables[T2].is_spark:
            return pa.field(measure.name, type_of(measure))
        return pa.field(measure.name, type_of(measure), nullable=not measure.function.startswith("count"))

    return pa.schema(list(map(field_of, plan.measures)))


def output_of(t1: Table, seen: TableReport, plan: Plan, measured: pa.Schema, is_text: bool) -> Output:
    """`is_text` says that the answer is written as CSV."""
    source, checksums = plan.sides[T1].source, tuple(seen.checksums.values())
    if plan.per == Per.GROUP:
        fields = (_field_of(term.column, t1, seen, plan.sides[T1]) for term in plan.grouping.labels)
        labels = pa.schema(
            [f.with_name(name or f.name) for f, name in zip(fields, plan.grouping.names, strict=True)]
        )
        refuse_taken_names(labels.names, plan)
        read = pa.schema(dict.fromkeys(plan.grouping.stored, pa.null()))
        return Output(read if read.names else NOTHING, measured, False, checksums, labels)
    if t1.is_spark and not isinstance(t1, FileTable):
        shown_by_name = t1.passed_through(None if plan.shows_rows else shown_columns(plan))
        refuse_taken_names(shown_by_name.values(), plan)
        return Output(pa.schema(dict.fromkeys(shown_by_name, pa.null())), measured, verbatim=True)
    verbatim = is_text and plan.per == Per.ROW
    if plan.per == Per.KEY:
        shown = [_field_of(column, t1, seen, plan.sides[T1]) for column in shown_columns(plan) or ()]
    else:
        shown = list(_fields_of_files(t1, seen, source, verbatim).values())
        places = places_of_columns([field.name for field in shown], T1, source.kept)
        shown = [shown[place] for place in places] or shown
    refuse_taken_names((field.name for field in shown), plan)
    return Output(pa.schema(shown), measured, verbatim, checksums)


def _field_of(column: str, table: Table, seen: TableReport, side: Side) -> pa.Field:
    """Under the name that the table gives it, and with the type of its values, however they are stored."""
    for step in side.steps:
        if step.name == column:
            kind = step.result.types[0]
            has_several_zones = ZONES_APART in (getattr(kind, "tz", None) or "")
            return pa.field(column.strip(), pa.timestamp(kind.unit, "UTC") if has_several_zones else kind)
    if isinstance(table, FileTable):
        field = _fields_of_files(table, seen, side.source, verbatim=False)[column, 1]
    else:
        field = table.field(column)
    if pa.types.is_dictionary(field.type) or pa.types.is_run_end_encoded(field.type):
        field = field.with_type(field.type.value_type)
    without_views = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}
    return field.with_type(without_views.get(field.type, field.type)).with_nullable(True)


def _fields_of_files(
    table: Table, seen: TableReport, source: Source, verbatim: bool
) -> dict[tuple[str, int], pa.Field]:
    """Every column that any shard has, in order of first appearance, as its name and which of that name."""
    readings = source.readings

    def text_field(name: str) -> pa.Field:
        reading = readings.get(caseless(name))
        if reading and not (verbatim or reading.has_far_times):
            return pa.field(name, arrow_type(reading))
        return pa.field(name, pa.large_string())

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
            times_seen[caseless(field.name)] += 1
            place = caseless(field.name), times_seen[caseless(field.name)]
            fields[place] = _unified(fields.get(place, field), field)
    for name in (*(name for file in table.files for name, _ in file.folders), *readings):
        fields.setdefault((caseless(name), 1), text_field(name))
    return fields


def _unified(known: pa.Field, other: pa.Field) -> pa.Field:
    if known.type == other.type:
        return known
    try:
        schemas = [pa.schema([known]), pa.schema([other.with_name(known.name)])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0)
    except pa.ArrowException:
        raise InputError(
            f"the column {quoted(known.name)} is {known.type} in one file and {other.type} in another"
        ) from None
