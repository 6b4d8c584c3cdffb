"""Standard input and pipes as tables."""

import gzip
import os
import pty
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from joincount.cli import main

pytestmark = pytest.mark.oldest
ROWS = b"a,b\n1,1\n1,2\n1,3\n"  # 3 matches with itself


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, scratch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    Path("rows.csv").write_bytes(ROWS)
    yield
    assert not os.listdir(scratch)


@contextmanager
def as_stdin(descriptor):
    earlier = os.dup(0)
    os.dup2(descriptor, 0)
    try:
        yield
    finally:
        os.dup2(earlier, 0)
        os.close(earlier)
        os.close(descriptor)


def pipe_of(data):
    reading, writing = os.pipe()
    os.write(writing, data)
    os.close(writing)
    return reading


def feed(contents):
    """One writer, which ends each named pipe before it opens the next."""

    def write():
        for name, data in contents.items():
            Path(name).write_bytes(data)

    for name in contents:
        os.mkfifo(name)
    threading.Thread(target=write, daemon=True).start()


@pytest.mark.parametrize(
    ("arguments", "printed"),
    [
        (["count", "-", "-"], "3\n"),
        (["count", "-", "/dev/stdin"], "3\n"),
        (["count", "-", "-", "--t1-null", "2"], "2\n"),
        (["count", "rows.csv", "--per", "row", "-"], "a,b,matches\n1,1,0\n1,2,1\n1,3,2\n"),
        (
            ["rolling", "-", "--time", "b", "--windows", "2", "--select", "count(*) as n"],
            "a,b,n_2\n1,1,1\n1,2,2\n1,3,2\n",
        ),
        (["sql", "select count(*) as n from x p join x q on p.b >= q.b", "x=-"], "n\n6\n"),
    ],
)
def test_standard_input(arguments, printed, capsys):
    with as_stdin(pipe_of(ROWS)):
        assert main(arguments) == 0
    assert capsys.readouterr().out == printed


def test_a_shells_redirection_and_substitution():
    command = "joincount count - <(cat rows.csv) < rows.csv"
    assert subprocess.run(["bash", "-c", command], capture_output=True, check=True).stdout == b"3\n"


@pytest.mark.parametrize("order", [("one", "two.csv.gz"), ("two.csv.gz", "one")])
def test_one_writer_feeds_two_pipes_in_either_order(order, capsys):
    contents = {"one": b"a,b\n" + b"1,9\n" * 50_000, "two.csv.gz": gzip.compress(ROWS + b"1,0\n" * 50_000, 0)}
    feed({name: contents[name] for name in order})
    assert main(["count", "one", "two.csv.gz", "--timeout", "60"]) == 0
    assert int(capsys.readouterr().out) == 50_000 * 50_003


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pipe_of(ROWS + b"1,2,3\n"), "joincount: standard input, line 5: "),
        (lambda: pipe_of(b""), "joincount: standard input is empty"),
        (lambda: pty.openpty()[0], "joincount: standard input is a terminal"),
        (lambda: os.open(".", os.O_RDONLY), "joincount: standard input: Is a directory"),
    ],
)
def test_messages_name_standard_input(make, message, capsys):
    with as_stdin(make()):
        assert main(["count", "-", "rows.csv"]) == 2
    assert capsys.readouterr().err.startswith(message)


def test_messages_name_the_pipe(capsys):
    feed({"cut.csv.gz": gzip.compress(ROWS)[:-9]})
    assert main(["count", "rows.csv", "cut.csv.gz"]) == 2
    assert capsys.readouterr().err.startswith("joincount: cut.csv.gz: is truncated")


def test_a_timeout_ends_a_silent_pipe():
    os.mkfifo("silent")
    assert main(["count", "silent", "rows.csv", "--timeout", "0.2"]) == 124


@pytest.mark.parametrize("arguments", [["both"], ["both", "rows.csv"]])
def test_a_pipe_in_a_folder_is_refused(arguments, capsys):
    os.mkdir("both")
    os.mkfifo("both/t1.csv")
    Path("both/t2.csv").write_bytes(ROWS)
    assert main(["count", *arguments]) == 2
    assert "t1.csv is a pipe" in capsys.readouterr().err
