"""The study's approaches give the answer of a plain nested loop, and its arithmetic is right."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.study import pairwise, slots
from benchmarks.study.approaches import APPROACHES
from benchmarks.study.fit import fit
from benchmarks.study.tables import Table, equal_pairs, random_table

SHAPES = {  # rows of t1, rows of t2, keys, values of b, Zipf exponent
    "both empty": (0, 0, 1, 1, 0),
    "t1 empty": (0, 20, 3, 5, 0),
    "t2 empty": (20, 0, 3, 5, 0),
    "one row each": (1, 1, 1, 2, 0),
    "all tied": (30, 40, 1, 1, 0),
    "many ties": (90, 70, 4, 3, 0),
    "one key": (80, 90, 1, 1000, 0),
    "keys share slots": (200, 150, 400, 50, 0),
    "skewed": (150, 200, 300, 1000, 1.2),
    "lopsided": (3, 300, 20, 20, 0),
    "wide values": (60, 60, 3, 200_000, 0),
}


def oracle(t1: Table, t2: Table) -> int:
    left, right = (list(zip(table.a.tolist(), table.b.tolist(), strict=True)) for table in (t1, t2))
    return sum(a1 == a2 and b1 > b2 for a1, b1 in left for a2, b2 in right)


def tables(shape: str, seed: int) -> tuple[Table, Table]:
    t1_rows, t2_rows, keys, values, zipf = SHAPES[shape]
    rng = np.random.default_rng(seed)
    return random_table(rng, t1_rows, keys, values, zipf), random_table(rng, t2_rows, keys, values, zipf)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", APPROACHES)
def test_approach_agrees_with_a_nested_loop(name: str, shape: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(pairwise, "BATCH", 64)  # so that small tables cross batch boundaries
    for seed in range(3):
        t1, t2 = tables(shape, seed)
        assert APPROACHES[name].function(t1, t2) == oracle(*tables(shape, seed))
        assert all(map(np.array_equal, (t1, t2), tables(shape, seed))), "the input was changed"


def test_slot_terms_tell_mixed_slots_from_one_key_slots() -> None:
    t1, t2 = np.array([0, 0, 1, 102]), np.array([0, 101, 1, 1, 1])
    assert slots.terms(np.bincount(t1), np.bincount(t2)) == [10, 2, 3]
    assert equal_pairs(t1, t2) == 5


def test_three_terms_explain_the_published_table() -> None:
    terms = np.array([slots.original_terms(t1, t2) for t1 in slots.T1_DISTINCT for t2 in slots.T2_DISTINCT])
    seconds = np.ravel(slots.PUBLISHED_SECONDS)
    assert terms @ fit(terms, seconds) == pytest.approx(seconds, rel=0.1)


def test_fit_recovers_constants_and_keeps_them_non_negative() -> None:
    terms = np.array([[1, 1e5, 1e9], [1, 1e6, 1e5], [1, 1e7, 1e8], [1, 1e5, 1e5]])
    assert fit(terms, terms @ [0.5, 2e-7, 4e-9]) == pytest.approx([0.5, 2e-7, 4e-9])
    assert fit(terms, terms @ [0.5, 2e-7, -1e-10])[2] == 0


def test_filling_a_page_replaces_its_block_and_nothing_else(tmp_path: Path) -> None:
    from benchmarks.page import Page

    page = Page(tmp_path / "page.md")
    page.path.write_text("above\n<!-- x -->\nold\n<!-- /x -->\nbelow\n")
    page.fill("x", r"new \1")
    assert page.path.read_text() == "above\n<!-- x -->\n\nnew \\1\n\n<!-- /x -->\nbelow\n"
    with pytest.raises(ValueError, match="<!-- y -->"):
        page.fill("y", "new")
