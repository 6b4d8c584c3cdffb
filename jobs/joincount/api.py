"""The public functions. A table is a path, a list of paths, or a Spark, pandas, Polars or Arrow table.

Keywords are the command's options: `on`, `engine`, `address`, `strategy`, `hot_key_rows`, `threads`,
`memory_limit`, `scratch`, `timeout`, `output`, `config`, `stats`, and the overrides for reading.
The heavy modules are imported on first use, so that `joincount --help` and `submit` return at once.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from joincount.futures import CountFuture
    from joincount.results.explanation import Explanation


def count(t1: Any, t2: Any, on: str | None = None, **options: Any) -> int:
    """`select count(*) from t1 join t2 on ...`; by default on `t1.a = t2.a and t1.b > t2.b`."""
    return int(_answer(t1, t2, options | {"on": on}, None))


def count_per_key(t1: Any, t2: Any, on: str | None = None, **options: Any) -> Any:
    """The key columns and `matches`, for every non-null key of t1, as a table of t1's kind."""
    return _answer(t1, t2, options | {"on": on}, "key")


def count_per_row(t1: Any, t2: Any, on: str | None = None, **options: Any) -> Any:
    """Every row of t1 and its `matches`, zeros kept, as a table of t1's kind."""
    return _answer(t1, t2, options | {"on": on}, "row")


def explain(t1: Any, t2: Any, on: str | None = None, **options: Any) -> "Explanation":
    """How the tables would be read and counted, and why, from a sample of them."""
    from joincount.driver import explain
    from joincount.options import parse_options

    return explain(t1, t2, parse_options(options | {"on": on}))


def submit(t1: Any, t2: Any, on: str | None = None, **options: Any) -> "CountFuture":
    """Start a count in the background; `per="key"` or `per="row"` asks for a table."""
    from joincount.futures import CountFuture

    return CountFuture(t1, t2, options | {"on": on})


def _answer(t1: Any, t2: Any, keywords: dict[str, Any], per: str | None) -> Any:
    from joincount.driver import execute
    from joincount.options import parse_options
    from joincount.run import Run
    from joincount_udfs.model.errors import InputError

    if keywords.get("per", per) != per:
        raise InputError("per= goes with submit; otherwise call count, count_per_key or count_per_row")
    return execute(t1, t2, parse_options(keywords)._replace(per=per), Run()).answer
