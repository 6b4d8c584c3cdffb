"""Writing a table to a file, whole or not at all, or to a stream: standard output, a pipe or a device."""

import csv
import io
import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.csv

from joincount.engines import Rendered
from joincount.running.guard import current_guard, remove
from joincount.running.streams import require_stdout
from joincount.sources.listing import is_url, without_secrets
from joincount.sources.tables import Table
from joincount_udfs.model.errors import CountTimeoutError, EngineError, InputError, printable, quoted
from joincount_udfs.read.sizes import plain_bytes
from joincount_udfs.read.typed import has_extreme_ticks, kind_of, plain

_SMALLEST_ROW_GROUP_BYTES = 4 << 20
_SMALLEST_CHUNK_BYTES = 8 << 10  # of one column: the writer keeps a kilobyte about each until the end
_LARGE_DICTIONARY_BYTES = 1 << 20
_MAX_LINKS = 40  # as many as Linux follows
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".parquet": None}


class Destination:
    """A CSV or Parquet file, or CSV on standard output. It is checked before the count starts."""

    def __init__(self, path: str | None, tables: Sequence[Table], inputs: Sequence[str]) -> None:
        self.label = path or "standard output"
        self.path: str | None = None
        self.delimiter: str | None = ","
        if path is None:
            return
        self.descriptor = _descriptor_named(os.path.expanduser(path))
        self.path = os.path.realpath(os.path.expanduser(path))
        mode = os.stat(self.path).st_mode if os.path.exists(self.path) else 0
        is_special = stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or stat.S_ISBLK(mode)
        self.is_stream = is_special or self.descriptor is not None
        suffix = os.path.splitext(path)[1].lower()
        if suffix in _DELIMITERS:
            self.delimiter = _DELIMITERS[suffix]
        elif not self.is_stream:
            raise InputError(f"--output {path} must end in .csv, .tsv or .parquet (a folder needs Spark)")
        if not self.is_stream:
            is_folder_writable = os.access(os.path.dirname(self.path) + "/", os.W_OK)
            if not is_folder_writable or (mode and not stat.S_ISREG(mode)):
                raise InputError(
                    f"--output {path} must be a file in a local folder that exists and can be written"
                )
        # Root may write to any file, so the mode is asked as well.
        if mode and self.descriptor is None and not (mode & 0o222 and os.access(self.path, os.W_OK)):
            raise InputError(f"--output {path} is read-only; name another file, or make it writable")
        files = (file for table in tables for file in table.paths_read() if os.path.exists(file))
        # A cached DataFrame tells only the folder that it reads.
        places = [self.path, *map(str, Path(self.path).parents)] if os.path.exists(self.path) else []
        if places and any(os.path.samefile(place, file) for file in files for place in places):
            raise InputError(f"--output {path} is one of the inputs; name another file")
        _refuse_inside(path, inputs)

    def render(self, table: pa.Table) -> Rendered:
        if self.delimiter is None:
            return table
        columns = [plain(column) if _needs_spelling_out(column.type) else column for column in table.columns]
        table = pa.table(columns, names=table.column_names)
        for name, column in zip(table.column_names, columns, strict=True):
            if _has_infinity(column):  # for which Arrow would write an error message or a wrong year
                raise InputError(f"CSV cannot hold the infinity in {quoted(name)}; use --output FILE.parquet")
        for quoting in ("none", "needed"):  # Arrow's "needed" quotes all text, so try without first
            sink = pa.BufferOutputStream()
            options = pyarrow.csv.WriteOptions(
                include_header=False, delimiter=self.delimiter, quoting_style=quoting
            )
            with suppress(pa.ArrowException):
                pyarrow.csv.write_csv(table, sink, options)
                return sink.getvalue()
        field = next(
            field for place, field in enumerate(table.schema) if not _fits_csv(table.select([place]))
        )
        advice = "cast it first" if pa.types.is_interval(field.type) else "use --output FILE.parquet"
        raise InputError(f"CSV cannot hold the column {quoted(field.name)}, of {field.type}; {advice}")

    def write(self, schema: pa.Schema, rendered: Iterable[Rendered]) -> None:
        try:
            with self._opened() as file:
                if self.delimiter:
                    _write_csv(file, _header(schema.names, self.delimiter), rendered)
                else:
                    _write_parquet(file, schema, rendered)
        except (BrokenPipeError, CountTimeoutError):  # both are OSErrors
            raise
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"{self.label} cannot hold a column of t1 ({error}); cast it first") from None
        except OSError as error:
            raise EngineError(f"cannot write {self.label}: {error.strerror or error}") from None

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        if not self.path:
            yield require_stdout().buffer
        elif self.descriptor is not None:  # opening it again would lose its place, as after `>>`
            with open(self.descriptor, "wb", closefd=False) as file:
                yield file
        elif self.is_stream:
            with open(self.path, "wb") as file:
                yield file
        else:
            with _draft_of(self.path) as file:
                yield file


class Folder:
    """A folder of CSV or Parquet files, which an engine's workers write."""

    def __init__(self, path: str, write: Callable[[object, str | None], None], inputs: Sequence[str]) -> None:
        self.delimiter = _DELIMITERS.get(os.path.splitext(path.rstrip("/"))[1].lower())
        self._write = write
        _refuse_inside(path, inputs)

    def write(self, answer: object) -> None:
        self._write(answer, self.delimiter)


def _refuse_inside(path: str, inputs: Sequence[str]) -> None:
    def real(name: str) -> str:
        return name.rstrip("/") if is_url(name) else os.path.realpath(os.path.expanduser(name))

    for folder in inputs:
        if real(path).startswith(real(folder).rstrip("/") + "/"):
            names = map(without_secrets, (path, folder))
            raise InputError("--output {} is inside {}, and would be read as input next time".format(*names))


def _descriptor_named(path: str) -> int | None:
    """1 for /dev/stdout or a link to it, 63 for /dev/fd/63, and None for an ordinary path."""
    for _ in range(_MAX_LINKS):
        folder, name = os.path.split(path)
        if name.isdecimal() and os.path.realpath(folder) == os.path.realpath("/dev/fd"):
            return int(name) if os.path.exists(path) else None
        if not os.path.islink(path):
            break
        path = os.path.join(folder, os.readlink(path))
    return None


@contextmanager
def _draft_of(path: str) -> Iterator[IO[bytes]]:
    guard = current_guard()
    draft = os.path.join(os.path.dirname(path), f".joincount-{os.urandom(8).hex()}.tmp")
    guard.remove_if_left(draft)
    try:
        with open(draft, "xb") as file:
            if os.path.exists(path):
                os.chmod(draft, os.stat(path).st_mode)
            yield file
        guard.check()
        os.replace(draft, path)
    finally:
        remove(draft)


def _header(names: list[str], delimiter: str) -> bytes:
    line = io.StringIO()
    # A name is quoted if it holds a character of the line ending, so that has to be both of them.
    csv.writer(line, delimiter=delimiter, lineterminator="\r\n").writerow(names)
    return line.getvalue().removesuffix("\r\n").encode() + b"\n"


def _write_csv(file: IO[bytes], header: bytes, rendered: Iterable[pa.Buffer]) -> None:
    parts, is_terminal = iter(rendered), file.isatty()
    first = next(parts, b"")  # the header waits for the first rows, in case they fail
    for data in chain([header, first], parts):
        file.write(printable(bytes(data).decode(errors="replace")).encode() if is_terminal else data)
    file.flush()


def _has_infinity(column: pa.Array | pa.ChunkedArray) -> bool:
    is_time = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
    return is_time and has_extreme_ticks(column)


def _fits_csv(table: pa.Table) -> bool:
    try:
        pyarrow.csv.write_csv(table, pa.MockOutputStream())
    except pa.ArrowException:
        return False
    return True


def _needs_spelling_out(arrow_type: pa.DataType) -> bool:
    """Arrow's CSV writer takes no views, and would convert a whole dictionary for every few rows."""
    return pa.types.is_dictionary(arrow_type) or kind_of(arrow_type).label == "string_view"


def _write_parquet(file: IO[bytes], schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    from pyarrow.parquet import ParquetWriter

    group_bytes = max(_SMALLEST_ROW_GROUP_BYTES, len(schema) * _SMALLEST_CHUNK_BYTES)
    with ParquetWriter(file, schema) as writer:
        waiting: list[pa.Table] = []
        nbytes = 0
        for table in tables:
            waiting.append(table.cast(schema))
            nbytes += plain_bytes(table)
            if nbytes >= group_bytes:
                writer.write_table(_row_group(waiting))
                waiting, nbytes = [], 0
        if waiting:
            writer.write_table(_row_group(waiting))


def _row_group(tables: list[pa.Table]) -> pa.Table:
    """Each row group stores its dictionaries again, so a large one is cut down to the entries in use."""
    table = pa.concat_tables(tables)
    for place, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type) and not field.type.ordered:
            column = table.column(place)
            if any(
                chunk.dictionary.get_total_buffer_size() > _LARGE_DICTIONARY_BYTES for chunk in column.chunks
            ):
                with suppress(pa.ArrowException):  # the chunks together may have too many for the index type
                    table = table.set_column(place, field, plain(column).dictionary_encode().cast(field.type))
    return table
