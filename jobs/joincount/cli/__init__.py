"""The `joincount` command."""

import argparse
import logging
import os
import re
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from joincount.cli import generate
from joincount.cli.arguments import Once, YesOrNo
from joincount.options.convert import parted
from joincount.options.declared import GENERAL, READING, Option, Options, flag, parse_options
from joincount.running import streams
from joincount.running.guard import GRACE_SECONDS, Guard
from joincount.version import __version__
from joincount_udfs.model.errors import CountTimeoutError, InputError, JoinCountError

if TYPE_CHECKING:
    from joincount.request import Request

_FRUGAL_BYTES = 400 * 10**6
_TABLE_HELP = """A table is a file, a folder, a quoted glob or a URL, of CSV or Parquet;
or a pipe of CSV, or - for standard input."""
_STATUSES = "exit status: 0 done, 1 engine failure, 2 bad arguments or input, 124 timed out, 130 interrupted"


class _Command(NamedTuple):
    summary: str
    usage: str
    details: str
    examples: str
    hidden: tuple[str, ...] = ()  # options that belong to the other commands


_ROLLING_ONLY = ("time", "windows", "closed")
_COMMANDS = {
    "count": _Command(
        "count the join, or measure each row's matches",
        "(T1 T2 | DIR)",
        "One folder DIR may stand for both, if it holds t1.csv, t1-<n>.csv or t1/, and t2 alike.",
        """  joincount count data
  joincount count orders.csv 'clicks/*.parquet' --on 't1.user = t2.user'
  joincount count orders.csv clicks.csv --on 't1.user = t2.user and t2.ts < t1.ts' \\
      --select 'count(*) as clicks, max(t2.ts) as last_click' --per row --output answer.csv""",
        _ROLLING_ONLY,
    ),
    "rolling": _Command(
        "measure the recent rows of a table, for each of its rows",
        "TABLE --time COLUMN --windows LENGTHS",
        "The answer has the table's rows, and a column such as n_1h for each measure and window.",
        """  joincount rolling payments.csv --by card --time ts --windows 1h,1d,30d --closed left \\
      --select 'count(*) as n, sum(amount) as spent, count(distinct shop) as shops'""",
        ("on", "per"),
    ),
    "sql": _Command(
        "answer a SELECT that joins two tables and measures the pairs",
        "QUERY [NAME=TABLE ...]",
        "On Spark a name in the query may also be a table or view of the session.",
        """  joincount sql 'select a.carrier, count(*) as n from flights a join flights b
      on a.origin = b.origin and b.ts < a.ts group by a.carrier' flights=flights.parquet""",
        ("on", "per", "select", "by", "keep", *_ROLLING_ONLY),
    ),
    "explain": _Command(
        "show how the tables would be read and matched",
        "[count | rolling | sql] ARGUMENTS",
        "It takes the arguments of the command that it explains.",
        "  joincount explain data\n  joincount explain rolling payments.csv --by card --time ts --windows 1h",
    ),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if message.startswith("unrecognized arguments"):  # they may hold a URL's credentials
            from joincount.sources.listing import without_secrets

            message = " ".join(map(without_secrets, message.split()[:8]))
        raise InputError(f"{message}; see {self.prog} --help")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        with streams.writing_stdout():  # the help or the version is still in its buffer
            pass
        super().exit(status, message)


def _add(group: Any, name: str, option: Option, is_shown: bool = True) -> None:
    help_text = option.help.replace("%", "%%") if is_shown else argparse.SUPPRESS
    if option.metavar is None:
        switch = YesOrNo if name.endswith("header") else "store_true"
        group.add_argument(flag(name), action=switch, default=None, help=help_text)
    else:
        action = "append" if option.repeats else Once
        group.add_argument(flag(name), action=action, metavar=option.metavar, help=help_text)


def _parser() -> argparse.ArgumentParser:
    description = "Count or measure a join on equal keys and a range, exactly, without building the pairs."
    parser = _Parser(prog="joincount", description=description)
    parser.add_argument("--version", action="version", version=f"joincount {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, about in _COMMANDS.items():
        command = commands.add_parser(
            name,
            help=about.summary,
            usage=f"joincount {name} {about.usage} [options]",
            description=f"{about.summary[0].upper()}{about.summary[1:]}.\n\n{_TABLE_HELP}\n{about.details}",
            epilog=f"examples:\n{about.examples}\n\n{_STATUSES}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        command.add_argument("tables", nargs="*", help=argparse.SUPPRESS)
        for option_name, option in GENERAL.items():
            _add(command, option_name, option, is_shown=option_name not in about.hidden)
        command.add_argument(
            "--config",
            action=Once,
            metavar="FILE",
            help="the options, tables and query from a TOML file; flags win",
        )
        reading = command.add_argument_group(
            "reading CSV",
            "Rarely needed. For one table only, write --t1-delimiter, --t2-null, --no-t1-header.",
        )
        for option_name, option in READING.items():
            for prefix in ("", "t1_", "t2_"):
                _add(reading, prefix + option_name, option, is_shown=not prefix)
    generate.add_arguments(commands.add_parser("generate", help="write a test workload"))
    return parser


def with_command(words: Sequence[str]) -> list[str]:
    """The words with `count` first, unless they begin with a command. A table may have a command's name."""
    if words and words[0] in ("count", "rolling", "sql", "explain"):
        from joincount.request import is_select

        has_marks = any(word.startswith("--windows") or is_select(word.lstrip("-")) for word in words[1:])
        if has_marks or not os.path.exists(words[0]):
            return list(words)
    return ["count", *words]


def _explained(words: list[str], options: Options) -> tuple[str, list[str]]:
    """The command that `explain` is asked about, named or not, and its words."""
    from joincount.request import is_select

    if options.windows:
        return "rolling", words[1:] if len(words) > 1 and words[0] == "rolling" else words
    command, *others = with_command(words)
    return "sql" if others and is_select(others[0]) else command, others


def _request(command: str, words: list[str], options: Options) -> "Request":
    from joincount import request

    if options.query and not any(map(request.is_select, words[:2])):
        command, words = "sql", [options.query, *(words or options.tables)]
    elif options.tables and not words:
        if re.match(r"\w+=[^/]", options.tables[0]) and not os.path.exists(options.tables[0]):
            raise InputError('without a query, the config file lists its tables: tables = ["a.csv", "b.csv"]')
        command, words = "rolling" if options.windows else "count", list(options.tables)
    elif command == "explain":
        command, words = _explained(words, options)
    elif command == "sql" and len(words) == 1:
        words = [*words, *options.tables]
    if command == "sql":
        if not words:
            raise InputError("give a query and its tables: joincount sql QUERY NAME=TABLE ...")
        return request.sql_request(words[0], request.named_tables(words[1:]), options)
    hint = "; put a glob in quotes, so that the shell leaves it alone" if words else ""
    if command == "rolling":
        if len(words) != 1:
            raise InputError(f"give one table, not {len(words)} paths{hint}")
        return request.rolling_request(words[0], options)
    if len(words) == 1:
        from joincount.sources.listing import tables_in

        t1, t2 = tables_in(words[0])
        return request.join_request(t1, t2, options)
    if len(words) != 2:
        raise InputError(f"give two tables, or one folder that holds both, not {len(words)} paths{hint}")
    return request.join_request(words[0], words[1], options)


def _print(answer: object) -> None:
    with streams.writing_stdout() as stdout:
        print(answer, file=stdout)


def _answer(request: "Request", options: Options) -> None:
    from joincount.driver import execute
    from joincount.running.run import Run

    answer, facts = execute(request, options, Run())
    if options.json:
        import json

        _print(json.dumps(facts))
    elif answer is not None:  # a table has been written already
        _print(answer)


def _explain(request: "Request", options: Options) -> None:
    import dataclasses
    import json

    from joincount.driver import explain
    from joincount.running.run import Run

    explanation = explain(request, options, Run())
    _print(json.dumps(dataclasses.asdict(explanation)) if options.json else explanation)


def _dispatch(arguments: Sequence[str] | None, engine: str | None) -> None:
    parser = _parser()
    parsed, others = parser.parse_known_args(arguments)
    keywords = vars(parsed)
    command = keywords.pop("command")
    if unknown := [
        word for word in others if (word.startswith("-") and word != "-") or command == "generate"
    ]:
        parser.prog += f" {command}"
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    if command == "generate":
        files = generate.generate(**keywords)
        streams.tell(f"wrote {len(files):,} files")
        return
    paths = keywords.pop("tables") + others  # a table may follow an option
    for option in filter(keywords.get, ("by", "keep")):
        keywords[option] = [name for text in keywords[option] for name in parted(text)]
    options = parse_options(keywords)._replace(is_command=True)
    options = options._replace(engine=options.engine or engine)
    if options.memory_limit and options.memory_limit < _FRUGAL_BYTES and "pyarrow" not in sys.modules:
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own holds tens of MB back
    request = _request(command, paths, options)
    if command == "explain" or options.json or not options.output:
        streams.require_stdout()  # before the work, not after it
    if command == "explain":
        _explain(request, options)
    else:
        _answer(request, options)


def main(
    arguments: Sequence[str] | None = None, engine: str | None = None, guard: Guard | None = None
) -> int:
    guard = guard or Guard()
    try:
        guard.run(lambda: _dispatch(arguments, engine))
    except KeyboardInterrupt:
        streams.tell("interrupted", GRACE_SECONDS)
        return 130
    except CountTimeoutError as error:
        streams.tell(str(error), GRACE_SECONDS)
        return error.exit_status
    except JoinCountError as error:
        streams.tell(str(error))
        return error.exit_status
    except BrokenPipeError:  # as under `head`
        return 141
    except MemoryError:
        streams.tell("out of memory; a lower --memory-limit spills sooner")
        return 1
    except OSError as error:
        streams.tell(str(error))
        return 1
    return 0


class _WithoutPandas:
    """Arrow imports pandas if it can, which takes longer than most counts. Only a cluster needs it."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas" and not {"pyspark", "distributed"} & sys.modules.keys():
            raise ModuleNotFoundError(name=name)


def run(arguments: Sequence[str] | None = None, engine: str | None = None) -> NoReturn:
    """The console script. It owns its process, so it may tune it."""
    import gc
    import warnings

    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # no matrix is multiplied, and the threads cost time
    sys.meta_path.insert(0, _WithoutPandas())
    guard = Guard()
    streams.prepare(guard)
    logging.disable()  # the engines' clients log a traceback for each failure that we tell in one line
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # what we use is tested
    gc.set_threshold(200_000)  # the imports make many objects and no garbage
    try:
        status = main(arguments, engine, guard)
    except KeyboardInterrupt:  # while the reason for ending was being told
        os._exit(130)
    has_exit_hooks = bool({"pyspark", "distributed", "celery", "fsspec"} & sys.modules.keys())
    if not (has_exit_hooks and guard.has_ended):
        os._exit(status)  # unloading NumPy and Arrow takes a tenth of a small count's time
    streams.drop_stdout()
    last_resort = threading.Timer(GRACE_SECONDS, os._exit, [status])  # the hooks may wait for a server
    last_resort.daemon = True
    last_resort.start()
    sys.exit(status)
