"""Two ranges against the tools that specialise in them: SciPy, lifelines and bedtools."""

import math
import random
import subprocess

import pandas as pd
import pytest
from flights import flights_path

import joincount


def test_kendalls_tau_of_the_flights_two_delays_is_scipys():
    from scipy.stats import kendalltau

    earlier = "t1.dep_delay < t2.dep_delay and t1.arr_delay is not null and t2.arr_delay is not null"
    select = """count_if(t1.arr_delay < t2.arr_delay) as concordant,
        count_if(t1.arr_delay > t2.arr_delay) as discordant, count(*) as untied"""
    path = flights_path()
    (pairs,) = joincount.aggregate(path, path, select, on=earlier).to_pylist()
    untied_arrivals = joincount.count(path, path, "t1.arr_delay < t2.arr_delay")
    tau = (pairs["concordant"] - pairs["discordant"]) / math.sqrt(pairs["untied"] * untied_arrivals)

    delays = pd.read_csv(path, usecols=["dep_delay", "arr_delay"]).dropna()
    assert tau == pytest.approx(kendalltau(delays.dep_delay, delays.arr_delay).statistic, rel=1e-12)


@pytest.mark.parametrize("score", ["age", "prio", "fin"])
def test_the_concordance_index_of_the_rossi_data_is_lifelines(score):
    from lifelines.datasets import load_rossi
    from lifelines.utils import concordance_index

    rossi = load_rossi()
    # Someone who is censored in the week of an arrest has outlasted it.
    outlasts = "t1.arrest = 1 and t2.week + (1 - t2.arrest) * 0.5 > t1.week"
    above, not_below = (f"count_if(t1.{score} {sign} t2.{score})" for sign in ("<", "<="))
    select = f"count(*) as n, {above} as above, {not_below} as not_below"
    pairs = joincount.aggregate(rossi, rossi, select, on=outlasts).iloc[0]
    expected = concordance_index(rossi.week, rossi[score], rossi.arrest)
    assert (pairs.above + pairs.not_below) / 2 / pairs.n == pytest.approx(expected, rel=1e-12)


def test_overlaps_per_row_are_those_of_bedtools(tmp_path):
    chance, paths = random.Random(0), [tmp_path / "a.bed", tmp_path / "b.bed"]
    for path in paths:
        starts = [
            (chance.choice(["chr1"] * 9 + ["chr2", "chrX"]), chance.randrange(50_000)) for _ in range(20_000)
        ]
        lines = (f"{chrom}\t{start}\t{start + chance.choice([1, 2, 30, 900])}\n" for chrom, start in starts)
        path.write_text("".join(lines))
    command = ["bedtools", "intersect", "-c", "-a", paths[0], "-b", paths[1]]
    expected = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    found = joincount.count_per_row(*paths, "t1.a = t2.a and t1.b < t2.c and t2.b < t1.c")
    assert found["matches"].to_pylist() == [int(line.split()[-1]) for line in expected]
