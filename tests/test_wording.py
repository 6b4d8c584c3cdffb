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
