import re
from pathlib import Path

import pyarrow as pa
import pytest

import joincount
from joincount.cli import main
from joincount.options.wording import in_keywords


@pytest.mark.parametrize(
    ("said", "in_python"),
    [
        ("the file's quotes; say --quote none", "the file's quotes; say quote='none'"),
        ("say --header or --no-header", "say header=True or header=False"),
        ("--skip-rows 3 would skip", "skip_rows=3 would skip"),
        ("as in --date-format %d/%m/%Y", "as in date_format='%d/%m/%Y'"),
        (r"--escape '\' or --escape none says which", r"escape='\\' or escape='none' says which"),
        ("say --comment='#', or --type 'b=text'", "say comment='#', or type='b=text'"),
        ("--delimiter names another (--escape too)", "`delimiter` names another (`escape` too)"),
        ("'a --header b' is not a number", "'a --header b' is not a number"),
        ("--null N/A --null '<NA>' --null null reads it", "null=['N/A', '<NA>', 'null'] reads it"),
        ("--type 'a=text' --type 'b=text' compares", "type=['a=text', 'b=text'] compares"),
        ("say --quote none --comment '#'", "say quote='none', comment='#'"),
        ("name it with --null", "name it with `null`"),
        ("a--header.csv: spark-submit --master", "a--header.csv: spark-submit --master"),
    ],
)
def test_flags_become_keywords_and_other_text_stays(said, in_python):
    assert in_keywords(said) == in_python


def test_each_caller_is_advised_in_its_own_words(tmp_path, capsys):
    path = tmp_path / "t.csv"
    path.write_text("a,b\n1,2\n1,?\n1,3\n")
    with pytest.raises(joincount.InputError, match="`null`"):
        joincount.count(path, path, type="b=int")
    assert main(["count", str(path), str(path), "--type", "b=int"]) == 2
    assert "--null" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (
            "orders o join clicks on o.k = clicks.k and o.v > clicks.s",
            r"^o.v \(integer\) and clicks.s \(text\)",
        ),
        ("orders t2 join clicks t1 on t2.v > t1.s", r"^t2.v \(integer\) and t1.s \(text\)"),
        (
            "orders o join clicks c on o.k = c.t1",
            r"/t1.csv, line 1: c has no column 't1'; its columns are 'k', 'v', 's'$",
        ),
    ],
)
def test_an_error_has_the_aliases_of_its_query(query, message, tmp_path):
    (path := tmp_path / "t1.csv").write_text("k,v,s\n1,2,x\n1,3,y\n")
    with pytest.raises(joincount.InputError, match=message):
        joincount.sql(f"select count(*) from {query}", {"orders": path, "clicks": path})


def test_an_error_of_rolling_names_no_second_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t1.csv").write_text("k,v,s\n1,2,x\n1,3,y\n")
    with pytest.raises(joincount.InputError, match=r"^sum\(s\) needs numbers"):
        joincount.rolling("t1.csv", by="k", time="v", windows=1, select="sum(s)")
    with pytest.raises(joincount.InputError, match=r"^t1.csv, line 1: the table has no column 'key'"):
        joincount.rolling("t1.csv", by="key", time="v", windows=1)


@pytest.mark.parametrize(
    "name", ["copy of t1 (old).csv", "t1.v.csv", "my --header file.csv", "in t2/a t1 b.csv"]
)
@pytest.mark.parametrize("in_full", [False, True])
def test_a_path_is_told_as_it_was_given(name, in_full, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := (tmp_path if in_full else Path()) / name).parent.mkdir(exist_ok=True)
    path.write_text("k,v\n1,2\n")
    table = path.parent / "*.csv" if "/" in name else path
    with pytest.raises(joincount.InputError, match=f"^{re.escape(str(path))}, line 1: o has no column 'x'"):
        joincount.sql("select count(*) from t o join t c on o.x = c.v and o.v = c.v", {"t": table})


@pytest.mark.parametrize("path", ["Results/x.csv", "row data/x.csv", "2024-out.txt", "My file.txt", "7"])
@pytest.mark.parametrize("keyword", ["output", "config"])
def test_the_path_of_an_option_is_told_as_it_was_given(keyword, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = pa.table({"a": [1], "b": [1]})
    with pytest.raises(joincount.InputError, match=f"^`{keyword}` {path}[ :]"):
        joincount.count_per_row(table, table, **{keyword: path})


def test_a_frame_against_itself_is_blamed_on_the_right_side():
    table = pa.table({"k": [1]})
    with pytest.raises(joincount.InputError, match=r"^c has no column 'zz'"):
        joincount.sql("select count(*) from t o join t c on o.k = c.zz", {"t": table})
    with pytest.raises(joincount.InputError, match=r"^c must be a path"):
        joincount.sql("select count(*) from t o join u c on o.k = c.k", {"t": table, "u": 5})


def test_a_type_may_name_its_table_by_the_alias(tmp_path):
    (first := tmp_path / "a.csv").write_text("k,v\n1,10\n1,9\n")
    (second := tmp_path / "b.csv").write_text("k,v\n1,10\n1,9\n")
    query = "select max(c.v) as top, count(*) as n from a o join b c on o.k = c.k where o.v > 9"
    answer = joincount.sql(query, {"a": first, "b": second}, type={"C.v": "text"})
    assert answer.to_pylist() == [{"top": "9", "n": 2}]


def test_the_advice_after_a_folder_is_reworded():
    said = "--output out/ exists already; add --overwrite, or name another"
    assert in_keywords(said, ["out/"]) == "`output` out/ exists already; add overwrite=True, or name another"
