"""Per-key and per-row answers: which columns they have, and writing them whole or not at all."""

import csv
import io
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from joincount.tables import FileTable, Table
from joincount_udfs.errors import CountTimeoutError, EngineError, InputError, printable, quoted
from joincount_udfs.finish import MATCHES
from joincount_udfs.plan import Output, Plan
from joincount_udfs.reading.spellings import arrow_type
from joincount_udfs.reading.typed import kind_of, plain
from joincount_udfs.report import TableReport
from joincount_udfs.shards import fold

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".parquet": None}
_FROM_CSV = {"from": "csv"}
Render = Callable[[Any], Any]  # the part of writing that any thread may do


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


class Destination:
    """A CSV or Parquet file, or CSV on standard output. It is checked before the count starts."""

    def __init__(self, path: str | None, tables: Sequence[Table], inputs: Sequence[str]) -> None:
        self.label, self.path = path or "standard output", path and os.path.realpath(os.path.expanduser(path))
        suffix = ".csv" if path is None else os.path.splitext(path)[1].lower()
        if suffix not in _DELIMITERS:
            raise InputError(f"--output {path} must end in .csv, .tsv or .parquet")
        self.delimiter = _DELIMITERS[suffix]
        if not self.path:
            return
        if not os.access(os.path.dirname(self.path) + "/", os.W_OK) or os.path.isdir(self.path):
            raise InputError(
                f"--output {path} must be a file in a local folder that exists and can be written"
            )
        files = (file.path for table in tables for file in table.files if os.path.exists(file.path))
        if os.path.exists(self.path) and any(os.path.samefile(self.path, file) for file in files):
            raise InputError(f"--output {path} is one of the inputs; name another file")
        for folder in inputs:
            if os.path.isdir(folder) and self.path.startswith(os.path.join(os.path.realpath(folder), "")):
                raise InputError(f"--output {path} is inside {folder}, and would be read as input next time")

    def render(self, table: Any) -> Any:
        if self.delimiter is None:
            return table
        columns = [plain(column) if _is_text_view(column.type) else column for column in table.columns]
        table = pa.table(columns, names=table.column_names)
        for quoting in ("none", "needed"):  # Arrow's "needed" quotes all text, so try without first
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=self.delimiter, quoting_style=quoting
            )
            with suppress(pa.ArrowException):
                pyarrow.csv.write_csv(table, sink, options)
                return sink.getvalue()
        raise InputError("t1 has a nested or binary column, which CSV cannot hold; use --output FILE.parquet")

    def write(self, schema: Any, rendered: Iterable[Any]) -> None:
        try:
            with self._opened() as file:
                (self._write_csv if self.delimiter else _write_parquet)(file, schema, rendered)
        except (BrokenPipeError, CountTimeoutError):  # both are OSErrors
            raise
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{self.label} cannot hold a column of t1 ({error}); cast it first") from None
        except OSError as error:
            raise EngineError(f"cannot write {self.label}: {error.strerror or error}") from None

    def _write_csv(self, file: IO[bytes], schema: Any, rendered: Iterable[Any]) -> None:
        header: Any = io.StringIO()
        csv.writer(header, delimiter=self.delimiter or ",", lineterminator="\n").writerow(schema.names)
        pending, is_terminal = [header.getvalue().encode()], file.isatty()
        for part in chain(rendered, [b""]):  # the header waits for the first rows, in case they fail
            for data in (*pending, part):
                file.write(printable(bytes(data).decode(errors="replace")).encode() if is_terminal else data)
            pending = []
        file.flush()

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if not self.path:
            yield sys.stdout.buffer
            return
        draft = os.path.join(os.path.dirname(self.path), f".joincount-{os.urandom(8).hex()}.tmp")
        try:
            with open(draft, "xb") as file:
                if os.path.exists(self.path):
                    os.chmod(draft, os.stat(self.path).st_mode)
                yield file
            os.replace(draft, self.path)
        finally:
            with suppress(FileNotFoundError):
                os.remove(draft)


def _is_text_view(arrow_type: Any) -> bool:
    """Arrow's CSV writer takes no views, bare or in a dictionary."""
    return kind_of(arrow_type).label == "string_view"


def _write_parquet(file: IO[bytes], schema: Any, tables: Iterable[Any]) -> None:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for table in tables:
            writer.write_table(table.cast(schema))
