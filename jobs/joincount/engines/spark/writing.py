"""--output on Spark: a folder that the executors write, or small pieces for a file on the driver."""

import math

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from joincount.engines.spark import session
from joincount.sources.listing import is_url, without_secrets
from joincount_udfs.model.errors import InputError

_PIECE_BYTES = 32 << 20
_PIECES_IF_UNKNOWN, _MOST_PIECES = 200, 20_000
# So that the files read back as a file that joincount wrote would.
_CSV_OPTIONS = {
    "header": "true",
    "escape": '"',
    "ignoreLeadingWhiteSpace": "false",
    "ignoreTrailingWhiteSpace": "false",
    "timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS",
}


def is_for_executors(spark: SparkSession, path: str) -> bool:
    return is_url(path) or path.endswith("/") or session.is_cluster_mode(spark)


def write_folder(frame: DataFrame, path: str, delimiter: str | None) -> None:
    """Spark commits the files at the end, and never replaces what is there."""
    try:
        if delimiter:
            frame.write.options(sep=delimiter, **_CSV_OPTIONS).csv(path, mode="error")
        else:
            frame.write.parquet(path, mode="error")
    except AnalysisException as error:
        problem = "exists already; remove it, or name another" if "already exists" in str(error) else None
        reason = problem or f"cannot hold the answer: {str(error).splitlines()[0]}"
        raise InputError(f"--output {without_secrets(path)} {reason}") from None


def in_small_pieces(messages: DataFrame, nbytes: float | None) -> DataFrame:
    """The driver fetches a whole partition at a time. `nbytes` is a guess at the answer's size."""
    pieces = _PIECES_IF_UNKNOWN if nbytes is None else min(math.ceil(nbytes / _PIECE_BYTES), _MOST_PIECES)
    return messages.repartition(pieces) if pieces > 1 else messages
