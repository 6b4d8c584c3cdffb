"""Per-key and per-row answers on standard output and in files."""

import csv
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from schedulers import JOINCOUNT, PATIENCE

import joincount
from joincount.cli import main

pytestmark = pytest.mark.oldest
TEXT = "a,b,note\n1,1,x\n1,2,y\n2,3,z\n"
ANSWERS = {"key": "a,matches\n1,1\n2,0\n", "row": "a,b,note,matches\n1,1,x,0\n1,2,y,1\n2,3,z,0\n"}
COUNT = ["count", "t.csv", "t.csv", "--per"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TEXT)


@pytest.mark.parametrize("per", ANSWERS)
def test_standard_output_csv_and_parquet_agree(per, capsys):
    for output in ([], ["--output", "o.csv"], ["--output", "o.parquet"]):
        assert main([*COUNT, per, *output]) == 0
    assert capsys.readouterr().out == Path("o.csv").read_text() == ANSWERS[per]
    assert pq.read_table("o.parquet").to_pylist() == pyarrow.csv.read_csv("o.csv").to_pylist()


@pytest.mark.parametrize("output", ["t.csv", "link.csv", "o.xlsx", "missing/o.csv"])
def test_bad_outputs_are_refused_and_inputs_kept(output):
    os.symlink("t.csv", "link.csv")
    assert main([*COUNT, "row", "--output", output]) == 2
    assert Path("t.csv").read_text() == TEXT
    assert sorted(os.listdir()) == ["link.csv", "t.csv"]


@pytest.mark.parametrize("name", ["pipe", "pipe.csv", "pipe.parquet"])
def test_a_named_pipe_is_written_to(name):
    os.mkfifo(name)
    with ThreadPoolExecutor(1) as pool:
        status = pool.submit(main, [*COUNT, "key", "--output", name])
        data = subprocess.check_output(["cat", name], timeout=PATIENCE)
    read = pq.read_table if name.endswith(".parquet") else pyarrow.csv.read_csv
    assert read(pa.BufferReader(data)).to_pydict() == {"a": [1, 2], "matches": [1, 0]}
    assert status.result() == 0 and Path(name).is_fifo()


def test_a_device_is_written_to():
    screen, terminal = os.openpty()
    os.symlink(os.ttyname(terminal), "device.csv")
    with open(screen, "rb") as shown, open(terminal):
        assert main([*COUNT, "key", "--output", "device.csv"]) == 0
        assert shown.readline() == b"a,matches\r\n" and Path("device.csv").is_char_device()


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "link.csv"])
def test_standard_output_by_name_may_be_a_pipe_or_a_file_that_is_appended_to(name):
    os.symlink("/dev/stdout", "link.csv")
    command = [*JOINCOUNT, *COUNT, "key", "--output", name]
    assert subprocess.check_output(command, text=True, timeout=PATIENCE) == ANSWERS["key"]
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        subprocess.run(command, stdout=log, check=True, timeout=PATIENCE)
    assert Path("log").read_text() == "earlier\n" + ANSWERS["key"]


@pytest.mark.parametrize(("mode", "status", "text"), [(0o444, 2, "earlier"), (0o640, 0, ANSWERS["key"])])
def test_only_a_writable_file_is_replaced(mode, status, text):
    (output := Path("o.csv")).write_text("earlier")
    output.chmod(mode)
    assert main([*COUNT, "key", "--output", "o.csv"]) == status
    assert (output.read_text(), output.stat().st_mode & 0o777) == (text, mode)


@pytest.mark.parametrize(("output", "delimiter"), [("o.csv", ","), ("o.tsv", "\t")])
@pytest.mark.parametrize("text", ["x\ry", "x\r", "x\ny", "x\r\n", 'x"y', "x,y", "x\ty"])
def test_names_and_cells_are_quoted(text, output, delimiter):
    joincount.count_per_row(pa.table({"a": [1], "b": [2], text: [text]}), "t.csv", output=output)
    with open(output, newline="") as file:
        assert list(csv.reader(file, delimiter=delimiter)) == [
            ["a", "b", text, "matches"],
            ["1", "2", text, "1"],
        ]


def test_a_column_named_matches_is_not_overwritten():
    Path("m.csv").write_text("a,b,Matches\n1,2,3\n")
    for t1 in ("m.csv", pd.read_csv("m.csv")):
        with pytest.raises(joincount.InputError, match="already has a column named matches"):
            joincount.count_per_row(t1, "t.csv")


def test_a_pandas_index_is_written_only_if_it_has_a_name():
    frame = pd.read_csv("t.csv").set_axis([7, 3, 4])
    joincount.count_per_row(frame, frame, output="o.csv")
    assert Path("o.csv").read_text() == ANSWERS["row"]
    joincount.count_per_row(frame.set_index("note"), frame, output="o.csv")
    assert Path("o.csv").read_text().startswith("note,a,b,matches\nx,1,1,0\n")


def test_a_column_that_cannot_be_written_leaves_no_file():
    with pytest.raises(joincount.InputError, match="'note' does not have one type"):
        joincount.count_per_row(pd.read_csv("t.csv").assign(note=[1, "a", 2]), "t.csv", output="o.csv")
    assert os.listdir() == ["t.csv"]


def test_string_views_are_written_as_csv():
    table = pa.table({"a": [1], "b": [2], "note": pa.array(["x"], pa.string_view())})
    joincount.count_per_row(table, "t.csv", output="o.csv")
    assert Path("o.csv").read_text() == "a,b,note,matches\n1,2,x,1\n"
