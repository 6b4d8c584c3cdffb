"""The command: what it prints where, and how it exits."""

import json
import os
import pty
import select
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from schedulers import PATIENCE

import joincount
from joincount.cli import main
from joincount.engines.local import LocalEngine
from joincount.options.declared import parse_options

pytestmark = pytest.mark.oldest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t1.csv").write_text("a,b\n1,5\n1,2\n,3\n")
    Path("t2.csv").write_text("a,b\n1,1\n1,3\n")


@pytest.mark.parametrize(
    ("arguments", "text"), [("--version", joincount.__version__), ("count --help", "--per")]
)
def test_help_and_version(arguments, text, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(arguments.split())
    assert text in capsys.readouterr().out


def test_standard_output_holds_the_answer_alone(capsys):
    assert main(["count", ".", "--stats"]) == 0
    out, err = capsys.readouterr()
    assert out == "3\n"
    assert "skipped 1 row of t1" in err and "peak memory" in err


def test_json(capsys):
    assert main(["count", "t1.csv", "--json", "t2.csv"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["count"], facts["rows_read"]) == (3, {"t1": 3, "t2": 2})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["count", ".", "--select", "count(*) as n, sum(b)"], "n,sum_b\n3,5\n"),
        (
            ["count", ".", "--select", "min(b)", "--select", "max(b)", "--per", "key"],
            "a,min_b,max_b\n1,1,3\n",
        ),
        (["count", ".", "--by", "a"], "a,matches\n1,3\n,0\n"),
        (
            ["rolling", "t1.csv", "--time", "b", "--windows", "2,far=9"],
            "a,b,n_2,n_far\n1,5,1,3\n1,2,1,1\n,3,2,2\n",
        ),
        (["sql", "select avg(y.b) as m from x join y using (a)", "x=t1.csv", "y=t2.csv"], "m\n2\n"),
    ],
)
def test_measures_are_printed_as_csv_and_can_be_explained(arguments, expected, capsys):
    assert main(arguments) == 0
    assert capsys.readouterr().out == expected
    for explained in (arguments, arguments[1:]):
        assert main(["explain", *explained]) == 0
        assert "local" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["rolling", "t1.csv"], "needs --time and --windows"),
        (["rolling", "t1.csv", "t2.csv"], "give one table"),
        (["count", ".", "--windows", "1h"], "goes with rolling"),
        (["count", ".", "--select", "sum(nope)"], "no column 'nope'"),
        (["sql"], "give a query"),
        (["sql", "select count(*) from x join y using (a)", "t1.csv"], "not NAME=TABLE"),
        (["sql", "select count(*) from x join y using (a)", "--by", "a"], "write it in the query"),
    ],
)
def test_bad_measures_exit_with_2(arguments, message, capsys):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert not out and message in err


def test_explain_does_not_pass_a_lower_bound_for_the_number_of_keys():
    keys = np.random.default_rng(0).zipf(1.2, 500_000)
    table = pa.table({"a": keys, "b": keys})
    explanation = joincount.explain(table, table)
    assert explanation.t1.distinct_keys <= len(np.unique(keys))
    assert f"at least about {explanation.t1.distinct_keys:,};" in str(explanation)
    assert "at least" not in str(joincount.explain("t2.csv", "t2.csv"))


def test_explain(capsys):
    assert main(["explain", "."]) == 0
    assert "about 4 with equal keys" in capsys.readouterr().out


def test_flags_win_over_the_config_file(capsys):
    Path("job.toml").write_text('on = "t1.a = t2.a"')
    for flags in ([], ["--on", "true"]):
        assert main(["count", ".", "--config", "job.toml", *flags]) == 0
    assert capsys.readouterr().out == "4\n6\n"


def test_repeated_conditions_must_all_hold(capsys):
    assert main(["count", ".", "--on", "t1.a = t2.a -- the key", "--on", "t1.b > t2.b and t2.b > 0"]) == 0
    assert capsys.readouterr().out == "3\n"  # alone, each gives 4
    assert joincount.count("t1.csv", "t2.csv", on=["t1.a = t2.a", "t1.b > t2.b"]) == 3


@pytest.mark.parametrize(
    "arguments",
    [
        "count . --per key --per row",
        "count . --t1-delimiter , --t1-delimiter ;",
        "count . --header --no-header",
        "count . --config a.toml --config b.toml",
        "count . --config twice.toml",
        "count . --type a=text --type a=integer",
        "count . --type a=text --type A=integer",
        "count . --type t1.a=text --t1-type a=integer",
        "generate data --seed 0 --seed 1",
    ],
)
def test_no_repeated_option_is_dropped(arguments, capsys):
    Path("twice.toml").write_text("skip-rows = 0\nskip_rows = 1")
    assert main(arguments.split()) == 2
    assert "keep one" in capsys.readouterr().err


def test_an_option_may_be_repeated_with_the_same_value(capsys):
    assert main(["count", ".", *["--threads", "1", "--header", "--type", "a=int"] * 2]) == 0
    assert capsys.readouterr().out == "3\n"


def test_one_tables_options_add_to_those_of_both():
    options = parse_options({"null": "x", "t1_null": "y", "type": "a=text", "t2_type": "a=integer"})
    assert [csv.null for csv in options.csv] == [("x", "y"), ("x",)]
    assert options.types == ({"a": "text"}, {"a": "integer"})
    with pytest.raises(joincount.InputError, match="of the other table"):
        parse_options({"t1_type": "t2.a=text"})


def shell(line):
    command = f"env -u PYTHONUNBUFFERED {shlex.quote(sys.executable)} -m joincount {line}"
    return subprocess.run(command, shell=True, capture_output=True, text=True, timeout=PATIENCE)


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
@pytest.mark.parametrize(
    "arguments",
    [
        "count .",
        "count . --per row",
        "count . --json",
        "count . --per key --output /dev/stdout",
        "explain .",
        "--version",
    ],
)
def test_an_answer_that_cannot_be_written_is_an_error(arguments, redirection):
    done = shell(f"{arguments} {redirection}")
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("joincount: cannot write")


@pytest.mark.parametrize("redirection", [">&-", ">/dev/full", "<&- >&- 2>&-"])
def test_files_are_written_without_standard_output(redirection):
    assert shell(f"generate data --t1-size 1 --t2-size 1 {redirection}").returncode == 0
    assert sorted(os.listdir("data")) == ["t1-0.csv", "t2-0.csv"]
    assert shell(f"count t1.csv t2.csv --per key --output out.csv {redirection}").returncode == 0
    assert Path("out.csv").read_text() == "a,matches\n1,3\n"


@pytest.mark.parametrize("redirection", ["2>&-", "2>/dev/full"])
@pytest.mark.parametrize(("flags", "expected"), [("--stats", (0, "3\n")), ("--threads 0", (2, ""))])
def test_notes_that_cannot_be_written_cost_nothing(flags, expected, redirection):
    done = shell(f"count . {flags} {redirection}")
    assert (done.returncode, done.stdout) == expected


def test_the_example_config_is_valid():
    options = parse_options({"config": Path(__file__).parents[1] / "conf/example.toml"})
    assert (options.hot_key_rows, options.memory_limit, options.types[1]) == (
        100_000,
        10**9,
        {"b": "integer"},
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nope.csv t2.csv", "nope.csv"),
        ("x*.csv t2.csv", "matches no file"),
        ("pi* t2.csv", "is a pipe"),
        ("-", "standard input is one table"),
        ("a b c", "give two tables"),
        (". --threads 0", "--threads takes"),
        (". --nope", "unrecognized"),
        (". --config nope.toml", "nope.toml"),
    ],
)
def test_bad_arguments_exit_with_2(arguments, message, capsys):
    os.mkfifo("pipe")
    assert main(["count", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert not out and message in err


@pytest.mark.parametrize(
    ("error", "status"), [(MemoryError, 1), (joincount.CountTimeoutError, 124), (KeyboardInterrupt, 130)]
)
def test_other_exit_statuses(error, status, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr(LocalEngine, "scan", fail)
    assert main(["count", "."]) == status


def test_a_terminal_gets_a_progress_bar(monkeypatch, capsys):
    import termios

    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    count = LocalEngine.scan

    def count_once_drawn(*arguments):
        assert select.select([screen], [], [], 30)[0]
        return count(*arguments)

    with open(screen, "rb", 0) as shown, open(terminal, "w") as stderr, monkeypatch.context() as patch:
        patch.setattr(LocalEngine, "scan", count_once_drawn)
        patch.setattr(sys, "stderr", stderr)
        assert main(["count", "."]) == 0
        assert b"%|" in shown.read(4096)
    assert capsys.readouterr().out == "3\n"


def modules_after(code):
    command = [sys.executable, "-c", f"{code}\nimport sys; print(*sys.modules)"]
    return set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())


def test_optional_libraries_stay_unimported():
    modules = modules_after("import joincount; joincount.count('t2.csv', 't2.csv')")
    assert not modules & {"pandas", "polars", "pyspark", "distributed", "celery", "fsspec", "sqlglot"}


def test_the_workers_package_never_imports_the_drivers():
    assert "joincount" not in modules_after("import joincount_udfs.steps.tasks, joincount_udfs.spark.rank")


def test_options_are_read_before_arrow_is_loaded():
    script = "import sys, joincount.cli; sys.exit('pyarrow' in sys.modules or 'numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
