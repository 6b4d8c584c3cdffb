"""The README's examples are run as they stand, and the docs' links lead somewhere."""

import doctest
import os
import re
import subprocess
from pathlib import Path

import duckdb
import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text()


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/measures.md",
        "docs/conditions.md",
        "docs/expressions.md",
        "docs/tables.md",
        "tests/examples_of_0_1_0.txt",
    ],
)
def test_python_examples_print_what_they_show(page):
    examples = doctest.DocTestParser().get_doctest((ROOT / page).read_text(), {}, page, page, 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted >= 4
    assert outcome.failed == 0


def test_shell_examples_give_the_counts_of_duckdb(tmp_path):
    (block,) = (
        block for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL) if "generate sample" in block
    )
    environment = dict(os.environ)
    environment["SPARK_SUBMIT_OPTS"] += " -Dspark.ui.enabled=false"
    _, total, window, _, _, selected, explanation, submitted = (
        subprocess.run(
            line, shell=True, cwd=tmp_path, env=environment, check=True, capture_output=True, text=True
        ).stdout
        for line in block.splitlines()
    )

    def expected(condition):
        t1, t2 = (
            f"read_csv('{tmp_path}/sample/{name}-*.csv', names = ['a', 'b']) {name}" for name in ("t1", "t2")
        )
        return duckdb.sql(f"select count(*) from {t1} join {t2} on t1.a = t2.a and {condition}").fetchall()[
            0
        ][0]

    assert int(total) == int(submitted.split()[-1]) == expected("t1.b > t2.b")
    assert int(window) == expected("t2.b between t1.b - 500 and t1.b")
    assert duckdb.read_parquet(str(tmp_path / "per-key.parquet")).sum("matches").fetchall()[0][0] == int(
        total
    )
    assert selected.splitlines()[1].split(",")[0] == total.strip()
    windows = duckdb.read_parquet(str(tmp_path / "windows.parquet"))
    assert windows.filter("n_100 <> 0").count("*").fetchall() == [(100_000,)]
    assert windows.query(
        "w",
        "select bool_and(n_5000 = n) from (select n_5000, count(*) over "
        "(partition by a order by b range between 4999 preceding and current row) as n from w)",
    ).fetchall() == [(True,)]
    assert "tab, no header" in explanation


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]
