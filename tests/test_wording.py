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
