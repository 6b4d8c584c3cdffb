"""The three ways to ask, each as two tables and a Query: a join, a rolling window, or a whole SELECT."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from joincount.options.declared import Options, flag
from joincount.query.condition import DEFAULT, Condition, HasColumn, Operand
from joincount.query.formulas import Formulas
from joincount.query.query import Query
from joincount.query.quoting import quoted_name, with_standard_constants
from joincount.sources.frames import library_of
from joincount.sources.tables import SessionTable
from joincount_udfs.model.datatypes import TABLES, caseless
from joincount_udfs.model.errors import InputError, quoted
from joincount_udfs.model.plan import T1, T2, Per

_MAX_GROUP_COLUMNS = 60


class Request(NamedTuple):
    t1: object
    t2: object
    query: Callable[[HasColumn], Query]  # a name without a table needs a look at the tables
    aliases: tuple[str, ...] = TABLES  # what the caller calls the tables; for rolling's one, nothing


def any_request(first: object, second: object, options: Options) -> Request:
    """For `submit` and `explain`, which take the arguments of any of the other functions."""
    if isinstance(first, str) and (isinstance(second, Mapping) or (second is None and is_select(first))):
        return sql_request(first, second or {}, options)
    if second is None and (options.time or options.windows):
        return rolling_request(first, options)
    return join_request(first, second, options)


def without_spark_columns(
    t1: object, t2: object, keywords: dict[str, Any]
) -> tuple[Any, Any, dict[str, Any]]:
    """Each Column becomes text, which names hidden columns of the tables. `rolling` has no t2."""
    for name in ("on", "by", "time", "select"):
        is_list = isinstance(keywords.get(name), list | tuple)
        items = keywords[name] if is_list else [keywords.get(name)]
        if any(library_of(item) == "pyspark" for item in items):
            from joincount.engines.spark.columns import as_text

            t1, t2, texts = as_text(t1, t2, name, items)
            keywords = keywords | {name: texts if is_list else texts[0]}
    return t1, t2, keywords


def is_select(text: str) -> bool:
    return bool(re.match(r"(?is)\s*(--|/\*|(select|with)\s)", text))


def join_request(t1: object, t2: object, options: Options) -> Request:
    _refuse(options, ("time", "windows", "closed"), f"goes with rolling, as in {_rolling_form(options)}")
    if options.per and options.by:
        raise InputError("--per and --by both say what a row of the answer is; give one of them")
    if len(options.by) > _MAX_GROUP_COLUMNS:
        raise InputError(f"--by has {len(options.by)} columns; the limit is {_MAX_GROUP_COLUMNS}")
    per = Per.GROUP if options.by else Per(options.per or Per.TOTAL)
    if per != Per.ROW:
        _refuse(options, ("keep",), "goes with an answer per row")
    standard = _reader_of_constants(t1, t2)

    def query(has_column: HasColumn) -> Query:
        formulas = Formulas()
        condition = _condition(options.on, standard, has_column, formulas)
        if per == Per.KEY and not condition.equalities:
            raise InputError(
                "a count per key needs an equality in --on; without one, count per row or in all"
            )
        labels = dict(_label("--by", text, has_column, formulas, standard, T1) for text in options.by)
        asked = Query(condition, formulas, per, by=tuple(labels), names=tuple(labels.values()))
        asked = asked._replace(keep=_kept(options, has_column))
        if options.select is None:
            asked = asked._replace(is_number=per == Per.TOTAL)
        else:
            from joincount.query.measures import parse_select

            asked = asked._replace(
                aggregates=parse_select(standard(options.select), condition, per, has_column, formulas)
            )
        return asked.per_key() if per == Per.KEY else asked

    return Request(t1, t2, query)


def _reader_of_constants(*tables: object) -> Callable[[str], str]:
    """Only the tables of a Spark session tell that the SQL is Spark's."""
    is_spark = any(isinstance(table, SessionTable) or library_of(table) == "pyspark" for table in tables)
    return partial(with_standard_constants, is_spark=is_spark)


def _condition(
    texts: tuple[str, ...], standard: Callable[[str], str], has_column: HasColumn, formulas: Formulas
) -> Condition:
    """All the texts must hold. One that is the name of a column of both tables is a key."""
    if texts in ((), (DEFAULT.text,)):
        return DEFAULT
    from joincount.query.parser import parse  # sqlglot takes longer to import than a small count

    def as_sql(text: str) -> str:
        if not re.search("[=<>(]", text) and all(has_column(table, caseless(text)) for table in (T1, T2)):
            return "t1.{0} = t2.{0}".format(quoted_name(text))
        if len(texts) == 1:
            return text
        return f"({text}\n)" if "--" in text else f"({text})"  # a comment runs to the end of its line

    return parse(standard(" and ".join(map(as_sql, texts))), has_column, formulas)


def _kept(options: Options, has_column: HasColumn) -> tuple[str, ...]:
    for name in options.keep:
        if not has_column(T1, caseless(name)):
            raise InputError(f"--keep names {quoted(name)}, which is no column of t1")
    return tuple(dict.fromkeys(map(caseless, options.keep)))


def _label(
    option: str,
    text: str,
    has_column: HasColumn,
    formulas: Formulas,
    standard: Callable[[str], str],
    table: int,
) -> tuple[Operand, str | None]:
    name = caseless(text).removeprefix("t1.")
    looks_computed = re.search(r"[-+*/%(<>=|:]|\s(as|is|in|when|like|div)\s", name)
    if not looks_computed or has_column(table, name):
        return Operand(table, name), None
    from joincount.query.grouping import parse_label

    return parse_label(standard(text), has_column, formulas, table, option)


def rolling_request(table: object, options: Options) -> Request:
    from joincount.query.rolling import rolling_query

    _refuse(options, ("on", "per"), "does not go with rolling, which answers for each row of one table")
    time, windows, standard = options.time, options.windows, _reader_of_constants(table)
    if not (time and windows):
        raise InputError(f"rolling needs --time and --windows, as in {_rolling_form(options)}")

    def query(has_column: HasColumn) -> Query:
        formulas, select = Formulas(), options.select and standard(options.select)
        now, then = (_label("--time", time, has_column, formulas, standard, side)[0] for side in (T1, T2))
        closed = options.closed or "right"
        asked = rolling_query(options.by, now, then, windows, closed, select, has_column, formulas)
        return asked._replace(keep=_kept(options, has_column))

    return Request(table, table, query, ("", ""))


def _rolling_form(options: Options) -> str:
    if options.is_command:
        return "joincount rolling TABLE --by card --time ts --windows 1h,30d --select 'sum(amount) as spent'"
    return "rolling(table, by='card', time='ts', windows=['1h', '30d'], select='sum(amount) as spent')"


def sql_request(text: object, tables: Mapping[str, object], options: Options) -> Request:
    from joincount.query.statement import parse_statement, statement_query

    _refuse(
        options,
        ("on", "per", "select", "by", "time", "windows", "closed", "keep"),
        "does not go with sql; write it in the query",
    )
    if not isinstance(text, str) or not isinstance(tables, Mapping):
        raise InputError(
            "sql takes a query and its tables by name, as in sql(query, {'flights': 'flights.csv'})"
        )
    statement = parse_statement(_reader_of_constants(*tables.values() or [SessionTable(())])(text))
    named = {caseless(str(name)): table for name, table in tables.items()}
    if len(named) < len(tables):
        raise InputError("two tables have one name, but for letter case; rename one")
    t1, t2 = (named.get(caseless(".".join(parts)), SessionTable(parts)) for parts in statement.tables)
    return Request(t1, t2, lambda has_column: statement_query(statement, has_column), statement.aliases)


def _refuse(options: Options, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(options, name):
            raise InputError(f"{flag(name)} {reason}")


def named_tables(words: list[str]) -> dict[str, object]:
    """From the command's NAME=TABLE."""
    tables: dict[str, object] = {}
    for word in words:
        name, _, path = word.partition("=")
        if not (name and path) or "/" in name:
            from joincount.sources.listing import without_secrets

            raise InputError(f"{quoted(without_secrets(word))} is not NAME=TABLE, as flights=flights.csv is")
        if tables.setdefault(name, path) != path:
            raise InputError(
                f"the name {quoted(name)} is given to two tables; put both in a folder or a glob"
            )
    return tables
