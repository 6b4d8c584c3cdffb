"""Writing a table to a file, whole or not at all, or to standard output."""

import csv
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import IO, Any

import pyarrow as pa
import pyarrow.csv

from joincount.sources.tables import Table
from joincount_udfs.model.errors import CountTimeoutError, EngineError, InputError, printable
from joincount_udfs.read.typed import kind_of, plain

_DELIMITERS = {".csv": ",", ".tsv": "\t", ".parquet": None}
Render = Callable[[Any], Any]  # the part of writing that any thread may do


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
