"""The recipes' own lines, run on the page's rows and then on others, against the answers of other tools.

Under each heading of the page, the first block makes the example's tables and the second is the recipe.
"""

import doctest
import random
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import joincount
from benchmarks.datasets import flights_path

PAGE = (Path(__file__).parents[1] / "docs/recipes.md").read_text()
_, *SECTIONS = PAGE.split("\n## ")
BLOCKS = {
    section.splitlines()[0]: re.findall(r"```\w+\n(.*?)```", section, re.DOTALL) for section in SECTIONS
}
ON_SPARK = "A slow Spark SQL query"
IN_PYTHON = [title for title, blocks in BLOCKS.items() if blocks[0].startswith(">>>") and title != ON_SPARK]
IN_A_SHELL = [title for title, blocks in BLOCKS.items() if not blocks[0].startswith(">>>")]
DAYS = list(pd.date_range("2024-01-01", periods=90))


def assert_prints_what_it_shows(title, **names):
    names |= {"joincount": joincount, "pd": pd}
    examples = doctest.DocTestParser().get_doctest("\n".join(BLOCKS[title]), names, title, "recipes.md", 0)
    outcome = doctest.DocTestRunner().run(examples)
    assert outcome.attempted >= 3
    assert outcome.failed == 0


def run_recipe(title, **tables):
    """The variables that the recipe sets, when it is given these tables in place of the page's."""
    names = {"joincount": joincount, "pd": pd, **tables}
    for example in doctest.DocTestParser().get_examples(BLOCKS[title][1]):
        if not example.want:  # the other lines only show a variable
            exec(example.source, names)
    return names


def shell(script, folder):
    return subprocess.run(script, shell=True, cwd=folder, capture_output=True, text=True)


def drawn(rows, seed=0, **choices):
    """A frame whose columns repeat their few choices, with a null in about one cell of ten."""
    chance = random.Random(seed)
    return pd.DataFrame(
        {
            name: [None if chance.random() < 0.1 else chance.choice(values) for _ in range(rows)]
            for name, values in choices.items()
        }
    )


@pytest.mark.parametrize("title", IN_PYTHON)
def test_python_recipes_print_what_they_show(title):
    assert_prints_what_it_shows(title)


@pytest.mark.parametrize("title", IN_A_SHELL)
def test_shell_recipes_print_what_they_show(title, tmp_path):
    tables, recipe, shown = BLOCKS[title]
    done = shell(tables + recipe, tmp_path)
    assert (done.returncode, done.stdout) == (0, shown), done.stderr


def test_rolling_features_are_those_of_polars():
    orders = drawn(400, user=["ann", "bo", "cy"], day=DAYS, price=[0.5, 7.25, 10.0, 25.0])
    features = run_recipe("Rolling features", orders=orders)["features"]

    placed = orders.dropna(subset=["user", "day"]).sort_values(["user", "day"])
    for window in ("7d", "30d"):
        windows = pl.from_pandas(placed).rolling("day", period=window, closed="left", group_by="user")
        price = pl.col("price")
        expected = windows.agg(n=pl.len(), spent=pl.when(price.count() > 0).then(price.sum()))
        expected = expected.sort("user", "day").to_pandas().set_axis(placed.index).reindex(orders.index)
        np.testing.assert_array_equal(features[f"n_{window}"], expected.n.fillna(0))
        np.testing.assert_array_equal(features[f"spent_{window}"], expected.spent)


def test_open_tickets_are_those_of_duckdb(database):
    tickets, days = drawn(400, opened=DAYS, closed=DAYS), pd.DataFrame({"day": DAYS})
    backlog = run_recipe("Open tickets for each day", tickets=tickets, days=days)["backlog"]

    expected = database.sql(
        """select day, count(opened) from days left join tickets
           on day >= opened and day < coalesce(closed, 'infinity') group by day order by day"""
    )
    assert list(backlog.itertuples(index=False)) == expected.fetchall()


def test_overlapping_bookings_are_those_of_a_nested_loop():
    bookings = drawn(200, room=["a", "b"], start=range(20), end=range(5, 25)).assign(id=range(200))
    clashes = run_recipe("Overlapping bookings", bookings=bookings)["clashes"]

    def overlap(one, other):
        in_one_room = one.room is not None and one.room == other.room
        return in_one_room and one.start < other.end and other.start < one.end

    rows = list(bookings.itertuples())
    expected = [sum(overlap(one, other) for other in rows if other is not one) for one in rows]
    assert clashes.matches.tolist() == expected


def test_bed_overlaps_are_those_of_bedtools(tmp_path):
    chance = random.Random(0)
    for name in ("peaks.bed", "genes.bed"):
        starts = [
            (chance.choice(["chr1"] * 9 + ["chr2", "chrX"]), chance.randrange(50_000)) for _ in range(20_000)
        ]
        lines = (f"{chrom}\t{start}\t{start + chance.choice([1, 2, 30, 900])}\n" for chrom, start in starts)
        (tmp_path / name).write_text("".join(lines))
    _, *found = shell(BLOCKS["BED overlaps"][1], tmp_path).stdout.splitlines()

    expected = shell("bedtools intersect -c -a peaks.bed -b genes.bed", tmp_path).stdout
    assert len(found) == 20_000
    assert found == expected.replace("\t", ",").splitlines()


def test_the_size_of_a_join_is_that_of_duckdb_and_of_a_merge(database):
    visits, clicks = drawn(300, user="aaaabbbccdef"), drawn(200, seed=1, user_id="aaaabbbccdeg")
    found = run_recipe("The size of a join", visits=visits, clicks=clicks)

    sizes = database.sql(
        "select v.user, count(*) from visits v join clicks c on v.user = c.user_id group by 1 order by 2 desc"
    ).fetchall()
    assert found["size"] == sum(size for _, size in sizes)
    assert list(found["largest"].itertuples(index=False)) == sizes[:3]
    assert found["merge_size"] == len(visits.merge(clicks, left_on="user", right_on="user_id"))


def test_auc_is_scipys_mann_whitney_statistic():
    from scipy.stats import mannwhitneyu

    scores = drawn(600, model="xyz", label=[0, 1], score=[0.1, 0.25, 0.4, 0.7, 0.9])
    scores.loc[scores.model == "z", "label"] = 1
    auc = run_recipe("AUC", scores=scores)["auc"]

    for model in "xy":
        rows = scores[scores.model == model].dropna()
        positives, negatives = rows.score[rows.label == 1], rows.score[rows.label == 0]
        expected = mannwhitneyu(positives, negatives).statistic / len(positives) / len(negatives)
        assert auc[model] == pytest.approx(expected, rel=1e-12)
    assert np.isnan(auc["z"])


def test_kendalls_tau_of_the_flights_two_delays_is_scipys():
    from scipy.stats import kendalltau

    delays = pd.read_csv(flights_path(), usecols=["dep_delay", "arr_delay"])
    points = delays.set_axis(["x", "y"], axis="columns")
    tau = run_recipe("Kendall's tau", points=points)["tau"]
    assert tau == pytest.approx(kendalltau(points.x, points.y, nan_policy="omit").statistic, rel=1e-12)


@pytest.mark.parametrize("score", ["age", "prio", "fin"])
def test_the_concordance_index_of_the_rossi_data_is_lifelines(score):
    from lifelines.datasets import load_rossi
    from lifelines.utils import concordance_index

    subjects = load_rossi()[["week", "arrest", score]].set_axis(["weeks", "event", "predicted"], axis=1)
    subjects = subjects.mask(np.random.default_rng(0).random(subjects.shape) < 0.05)
    concordance = run_recipe("The concordance index", subjects=subjects)["concordance"]

    known = subjects.dropna()
    assert concordance == pytest.approx(
        concordance_index(known.weeks, known.predicted, known.event), rel=1e-12
    )


def test_the_swapped_query_gives_the_answer_of_spark_sql(spark):
    try:
        assert_prints_what_it_shows(ON_SPARK, spark=spark)
        spark.sql(
            """select nullif(id % 5, 0) as card, nullif(id % 61, 0) as hour, nullif(id % 3, 0) as rule
               from range(0, 200, 1, 2) union all select 9, 1, 9"""
        ).createOrReplaceTempView("alerts")
        spark.sql(
            """select nullif(id % 4, 0) as card, nullif(id % 59, 0) as hour, nullif(id % 7, 0) as amount
               from range(0, 300, 1, 2)"""
        ).createOrReplaceTempView("payments")
        found = run_recipe(ON_SPARK, spark=spark)
        assert set(found["rows"]) == set(spark.sql(found["query"]).collect())
        assert len(found["rows"]) == 4
    finally:
        spark.catalog.dropTempView("alerts")
        spark.catalog.dropTempView("payments")


def test_the_script_captures_the_count_of_duckdb(database, tmp_path):
    sales, refunds = (drawn(200, seed, id="pqrst", day=DAYS[:9]) for seed in (0, 1))
    sales.to_csv(tmp_path / "sales.csv", index=False)
    refunds.to_csv(tmp_path / "refunds.csv", index=False)
    done = shell(BLOCKS["The answer in a script"][1], tmp_path)

    expected = database.sql(
        "select s.id, count(*) from sales s join refunds r on s.id = r.id and r.day < s.day group by 1"
    ).fetchall()
    assert done.stdout == f"early refunds: {sum(count for _, count in expected)}\n"
    assert "skipped" in done.stderr
    assert sorted(pd.read_csv(tmp_path / "early.csv").itertuples(index=False)) == sorted(expected)


def test_the_script_stops_if_the_count_fails(tmp_path):
    done = shell(BLOCKS["The answer in a script"][1], tmp_path)
    assert (done.returncode, done.stdout) == (2, "")
    assert "sales.csv" in done.stderr
