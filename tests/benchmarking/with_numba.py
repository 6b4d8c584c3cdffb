"""Run by tests/test_other_builds.py, on the NumPy that Numba takes."""

import pytest
from test_approaches import SHAPES, oracle, tables

from benchmarks.study import pairwise, slot_loops, slots


@pytest.mark.parametrize("loop", [slot_loops.branching, slot_loops.branch_free])
def test_compiled_slot_hash_agrees_with_a_nested_loop(loop):
    for shape in SHAPES:
        t1, t2 = tables(shape, 0)
        probes, built = (pairwise.split(table, pairwise.SLOTS) for table in (t1, t2))
        assert slots.match(loop, probes, built) == oracle(t1, t2)
