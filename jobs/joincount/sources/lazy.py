"""Polars LazyFrames, DuckDB relations and Arrow datasets: queries that can be asked for some columns alone.

None of these libraries is imported unless the caller has.
"""

import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, cast

import pyarrow as pa

from joincount.sources import conversion, frames
from joincount.sources.batches import Batches, BatchSource, Needed, holding, tables_of
from joincount.sources.frames import Frame
from joincount.sources.host import Host
from joincount.sources.spool import Spool
from joincount_udfs.model.errors import InputError, require_version
from joincount_udfs.read.typed import with_infinities

if TYPE_CHECKING:
    import duckdb
    import polars as pl
    import pyarrow.dataset as ds

_BATCH_ROWS = 8192  # few, since their width is unknown until they come
_CHANGED_BY_ARROW = ("time with time zone", "uhugeint", "bit")
# A connection runs one query at a time, and a relation does not tell which connection it has.
_duckdb_turn = threading.Lock()


def source_of(value: object, number: int, host: Host) -> BatchSource | None:
    if is_instance(value, "polars", "LazyFrame"):
        return _LazyFrame(cast("pl.LazyFrame", value), number, host)
    if is_instance(value, "duckdb", "DuckDBPyRelation"):
        return _Relation(cast("duckdb.DuckDBPyRelation", value), number, host)
    if is_instance(value, "pyarrow.dataset", "Dataset"):
        return _Dataset(value, number, host)
    return None


def is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


class _LazyFrame(BatchSource):
    kind = "Polars LazyFrame"

    def __init__(self, query: "pl.LazyFrame", number: int, host: Host) -> None:
        import polars

        super().__init__(number, host)
        require_version("polars", polars.__version__, (1, 37))  # before that, a failed query just ends early
        self.query = query
        with self.blaming():
            self.empty = polars.DataFrame(schema=query.collect_schema())

    def names(self) -> list[str]:
        return self.empty.columns

    def batches(self, needed: Needed) -> Batches:
        import polars

        columns = polars.nth(self.places(self.names(), needed))  # a name such as `^a.*$` would be a pattern
        yield self.empty.select(columns)
        yield from self.query.select(columns).collect_batches()

    def own_kind(self, table: pa.Table) -> Frame:
        return frames.of_same_kind(self.empty, table)

    def with_own_types(self, columns: pa.Table, spool: Spool) -> Frame:
        return conversion.with_polars_types(columns, self.empty)


class _Relation(BatchSource):
    kind = "DuckDB relation"

    def __init__(self, query: "duckdb.DuckDBPyRelation", number: int, host: Host) -> None:
        import duckdb

        super().__init__(number, host)
        require_version(
            "duckdb", duckdb.__version__, (2, 0)
        )  # before that, another query cuts this one short
        self.query = query

    def names(self) -> list[str]:
        with self.blaming():
            return self.query.columns

    def batches(self, needed: Needed) -> Batches:
        names = self.names()
        places = self.places(names, needed)
        with holding(_duckdb_turn, self.host.run):
            query = self.query.project(", ".join(f"#{place + 1}" for place in places))  # no name is parsed
            enums = [kind.id == "enum" for kind in query.types]
            with query.to_arrow_reader(_BATCH_ROWS) as reader:
                for table in tables_of(reader):
                    columns = [
                        conversion.as_ordered(c) if enum else c
                        for c, enum in zip(table.columns, enums, strict=True)
                    ]
                    table = pa.table(columns, [names[place] for place in places])  # DuckDB renames repeats
                    yield pa.table(columns, schema=with_infinities(table.schema))

    def require_comparable(self, needed: Sequence[str]) -> None:
        names = self.names()
        with holding(_duckdb_turn, self.host.run), self.blaming():
            for place in frames.places_of_columns(names, self.number, needed):
                kind, column = self.query.types[place], f"{self.name}.{names[place]}"
                if kind.id in _CHANGED_BY_ARROW:
                    raise InputError(f"{column} is {kind}, which Arrow cannot hold; cast it in the relation")
                if kind.id == "varchar" and self._is_collated(place):
                    raise InputError(
                        f"{column} has a collation, and joincount compares text by code point; in the "
                        "relation, select it with `collate posix`, after lower() or strip_accents()"
                    )

    def _is_collated(self, place: int) -> bool:
        """Its type does not tell, but a constant that takes the type compares as the column would."""
        no_rows = self.query.project(f"#{place + 1} as text").limit(0)
        accented = no_rows.aggregate("coalesce(any_value(text), '\xe9') as text")
        return bool(accented.project("text < 'f' or text in ('\xc9', 'e\u0301')").fetchall()[0][0])


class _Dataset(BatchSource):
    kind = "pyarrow dataset"

    def __init__(self, dataset: "ds.Dataset", number: int, host: Host) -> None:
        super().__init__(number, host)
        self.dataset = dataset

    def names(self) -> list[str]:
        return list(self.dataset.schema.names)

    def batches(self, needed: Needed) -> Batches:
        import pyarrow.dataset as ds

        names, columns = self.names(), None
        if needed is not None:  # a bare name with a dot would be a path into a struct
            columns = {names[place]: ds.field(names[place]) for place in self.places(names, needed)}
        scanner = self.dataset.scanner(
            columns=columns,
            batch_size=_BATCH_ROWS,
            batch_readahead=0,
            fragment_readahead=0,
            use_threads=False,
            fragment_scan_options=self._scan_options(),
        )
        with scanner.to_reader() as reader:
            yield from tables_of(reader)

    def _scan_options(self) -> "ds.FragmentScanOptions | None":
        """By default Arrow holds what it has read of a Parquet file until the file ends."""
        import pyarrow.dataset as ds

        form = getattr(self.dataset, "format", None)
        if not isinstance(form, ds.ParquetFileFormat):
            return None
        own = form.default_fragment_scan_options
        for keys in ("parquet_decryption_config", "decryption_properties"):
            with suppress(NotImplementedError):  # Arrow was built without encryption
                if getattr(own, keys, None):
                    return None
        return ds.ParquetFragmentScanOptions(
            pre_buffer=False,
            use_buffered_stream=True,
            buffer_size=1 << 20,
            thrift_string_size_limit=own.thrift_string_size_limit,
            thrift_container_size_limit=own.thrift_container_size_limit,
            page_checksum_verification=own.page_checksum_verification,
        )
