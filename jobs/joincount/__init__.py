"""Exact counts, sums and other measures of joins on equal keys and a range, without building the pairs.

    >>> import joincount, pandas as pd
    >>> orders = pd.DataFrame({"user": ["ann", "ann", "bo"], "day": [3, 9, 5]})
    >>> joincount.count(orders, orders, on="t1.user = t2.user and t2.day < t1.day")
    1

Tables:
    A table is a CSV or Parquet file, a folder, a glob or a URL, or a list of them; a Spark, pandas, Polars
    or Arrow table; a Polars LazyFrame, a DuckDB relation, a pyarrow dataset or any Arrow stream. The two
    tables of a call may differ in kind. An answer is a Spark, pandas or Polars frame if the first table is
    one, and otherwise an Arrow table. On Spark, the answer for files is a DataFrame.

Options that every function takes:
    keep: The columns of t1 that an answer per row has. The default is all of them.
    output: A .csv, .tsv or .parquet file to write the answer to, or on Spark a folder.
    overwrite: Whether to replace such a folder, if it exists, once the new one is whole.
    engine: "local", "spark", "dask" or "celery", or a live session, client or app.
    address: The Spark master or Connect server, the Dask scheduler or the Celery broker.
    strategy: How Spark runs it: "auto", "rank", "grouped", "broadcast" or "shuffle-hash".
    hot_key_rows: With a hash join on Spark, keys with more rows than this are counted by sorting.
    threads: How many cores to use. The default is all that the process may.
    memory_limit: A size such as "512MB", or a number of bytes. Rows that do not fit go to disk.
    scratch: The folder for those rows. The default is the temporary folder.
    timeout: The seconds after which the work is stopped.
    stats: Whether to print the time and memory used, on stderr.
    config: A TOML file with more options. Keywords win over it.

Options for CSV files, which most files do not need. Put `t1_` or `t2_` first to set one for one table:
    delimiter: The character between fields, or "tab" or "space".
    quote: The character that encloses a field, or "none".
    escape: The character that escapes a quote inside a field.
    comment: The mark that starts a line to be skipped.
    header: Whether the files start with a header.
    columns: The names of the columns, for files without a header.
    skip_rows: How many lines to skip at the top of each file.
    encoding: Such as "cp1252". The default is UTF-8.
    null: One more spelling of null, such as "NA", or a list of them.
    type: The types of some columns, such as {"zip": "text"}.
    date_format: As for strptime, such as "%d/%m/%Y".
    decimal: The decimal mark in numbers.
    thousands: The thousands mark in numbers.

Errors:
    InputError means that an argument or the data is at fault, EngineError that the engine or the machine
    failed, and CountTimeoutError that `timeout` ran out. All three derive from JoinCountError.
"""

from joincount.api import (
    aggregate,
    count,
    count_per_key,
    count_per_row,
    explain,
    rolling,
    sql,
    submit,
)
from joincount.options.keywords import Keywords
from joincount.version import __version__ as __version__
from joincount_udfs.model.errors import CountTimeoutError, EngineError, InputError, JoinCountError

__all__ = [
    "CountTimeoutError",
    "EngineError",
    "InputError",
    "JoinCountError",
    "Keywords",
    "aggregate",
    "count",
    "count_per_key",
    "count_per_row",
    "explain",
    "rolling",
    "sql",
    "submit",
]
