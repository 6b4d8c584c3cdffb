"""Files as people have them give the right count, or a message that names the cause."""

import gzip
import os
import subprocess
import sys
import tracemalloc

import pytest
from export_cases import EXPORTS
from guess_cases import GUESSES
from input_cases import CASES, CLEAN
from input_files import T2, Case, check_case, write_table

import joincount
from joincount.planning.planner import Planner
from joincount_udfs.model.errors import InputError
from joincount_udfs.read.csv.records import MAX_LINE_BYTES

pytestmark = pytest.mark.oldest


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    check_case(CASES[name], tmp_path)


@pytest.mark.parametrize("name", GUESSES)
def test_no_guess_is_made_without_a_word(name, tmp_path):
    check_case(GUESSES[name], tmp_path)


@pytest.mark.parametrize("name", EXPORTS)
def test_export(name, tmp_path):
    check_case(EXPORTS[name], tmp_path)


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
def test_a_line_just_past_the_limit_is_refused(name, tmp_path):
    text = ("a,note,b\n" + "4,y,12\n" * 9 + "3," + "x" * (MAX_LINE_BYTES - 4) + ",25\n4,y,12\n").encode()
    files = {name: gzip.compress(text, 1) if name.endswith(".gz") else text}
    check_case(Case(files, ("line 11", "limit of 16 MiB")), tmp_path)


@pytest.mark.parametrize("top", ["a,b\n", "a,b\n" + "9,9\n" * 9000, ""], ids=["first", "late", "bare"])
def test_millions_of_trailing_commas_take_little_memory(top, tmp_path):
    tables = (
        write_table(top + "3,25" + "," * 15_000_000 + "\n4,12\n", tmp_path / "t1"),
        write_table(T2, tmp_path / "t2"),
    )
    code = "from joincount.running.resources import peak_memory\n"
    code += "print(joincount.count(*sys.argv[1:]), peak_memory())"
    count, peak = run_python(code, *tables, ARROW_DEFAULT_MEMORY_POOL="system").split()
    assert count == "3"
    assert int(peak) < 250e6


def test_a_first_row_of_many_figures_is_counted_whole(tmp_path):
    spare = ",123456" * 20_000
    check_case(Case(f"3,25{spare}\n4,12{spare}\n", 3), tmp_path)


def test_a_long_line_within_the_limit_is_read(tmp_path):
    check_case(Case("a,note,b\n3," + "x" * (MAX_LINE_BYTES - 10) + ",25\n4,y,12\n", 3), tmp_path)


@pytest.mark.parametrize("name", ["data.csv", "data.csv.gz"])
@pytest.mark.parametrize(
    ("top", "line"), [("", 1), (CLEAN, 4), (CLEAN + "4,12\n" * 9000 + '4,"', 9004)], ids=range(3)
)
def test_a_line_past_the_limit_is_refused_without_being_held(name, top, line, tmp_path):
    pack = gzip.compress if name.endswith(".gz") else bytes
    t1, piece = tmp_path / name, pack(b"7" * (1 << 20))
    with t1.open("wb") as file:
        file.write(pack(top.encode()))
        file.writelines([piece] * (1000 if name.endswith(".gz") else 40))
    t2 = write_table(T2, tmp_path / "t2")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=rf"{name}, line {line}: .*limit of 16 MiB"):
            joincount.count(t1, t2, threads=1)
        assert tracemalloc.get_traced_memory()[1] < 8 * MAX_LINE_BYTES
    finally:
        tracemalloc.stop()
        t1.unlink()


def rewrite_at_the_same_size(path):
    modified = path.stat().st_mtime_ns
    path.write_text(CLEAN.replace("25", "15"))
    os.utime(path, ns=(modified, modified + 10**9))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda path: path.write_text(CLEAN + "3,25\n"), "changed during the run"),
        (lambda path: path.write_text(CLEAN[:-4]), "changed during the run"),
        (rewrite_at_the_same_size, "changed during the run"),
        (lambda path: path.unlink(), "removed during the run"),
    ],
    ids=["longer", "shorter", "same size", "removed"],
)
def test_a_file_that_changes_after_the_sample_is_refused(change, words, tmp_path, monkeypatch):
    sample = Planner.sample

    def sample_then_change(planner):
        found = sample(planner)
        change(tmp_path / "t1" / "data.csv")
        return found

    monkeypatch.setattr(Planner, "sample", sample_then_change)
    check_case(Case(CLEAN, ("data.csv", words)), tmp_path)


def run_python(code, *arguments, **environment):
    command = [sys.executable, "-c", f"import sys, joincount; {code}", *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    "environment",
    [
        {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0", "TZ": "EST5EDT,M3.2.0,M11.1.0"},
        {"LC_ALL": "de_DE.UTF-8", "TZ": "NPT-5:45"},
    ],
    ids=["ASCII in New York", "German in Kathmandu"],
)
def test_locale_and_time_zone_have_no_say(environment, tmp_path):
    # New York's clocks skipped the hour after two that night.
    t1 = write_table({"größe.csv": "a,b\nÅre,12 Mar 2023 02:30\n"}, tmp_path / "t1")
    t2 = write_table("a,b\nÅre,2023-03-12T02:29:00Z\nÅre,2023-03-12T02:31:00Z\n", tmp_path / "t2")
    code = "print(joincount.count(*sys.argv[1:], date_format='%d %b %Y %H:%M'))"
    assert run_python(code, t1, t2, **environment) == "1"


def test_clean_integers_need_neither_arrow_compute_nor_pandas(tmp_path):
    tables = write_table(CLEAN, tmp_path / "t1"), write_table("3,10\n4,11\n", tmp_path / "t2")
    code = "print(joincount.count(*sys.argv[1:]), *{'pyarrow.compute', 'pandas'} & set(sys.modules))"
    assert run_python(code, *tables) == "2"


@pytest.mark.parametrize("header", [None, True])
def test_a_repeated_header_is_no_row_of_a_csv_answer(header, tmp_path):
    (table := tmp_path / "t.csv").write_text("a,b\n1,01\na,b\n1,5\n,\n1,7\n")
    joincount.count_per_row(table, table, header=header, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "a,b,matches\n1,01,0\n1,5,1\n1,7,2\n"
