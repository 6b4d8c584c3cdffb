"""Python objects in a pandas column, which only recent versions of Arrow convert."""

import uuid
from datetime import UTC, time

import pandas as pd
import pytest
from input_cases import ID
from input_files import write_table

import joincount


@pytest.mark.oldest
def test_pythons_uuids_equal_their_text(tmp_path):
    frame = pd.DataFrame({"a": [ID, uuid.UUID(int=1), None]})
    assert joincount.count(frame, write_table(f"a\n{ID}\n", tmp_path), "t1.a = t2.a") == 1


def objects(*values):
    return pd.DataFrame({"a": pd.Series(values, dtype=object)})


@pytest.mark.parametrize(
    "values",
    [
        [pd.Timestamp(1), pd.Timestamp(2), None],
        [pd.Timestamp(1, tz="Asia/Tokyo"), pd.Timestamp(2, tz="UTC")],
        [pd.Timedelta(1), pd.Timedelta(2)],
    ],
)
def test_objects_keep_their_nanoseconds(values):
    assert joincount.count(objects(*values), objects(*values), "t1.a = t2.a") == 2


@pytest.mark.parametrize("step", [1, -1])
def test_times_of_several_zones_are_in_utc_in_any_order(step):
    times = objects(*[pd.Timestamp("2024-01-01 00:00-05:00"), pd.Timestamp("2024-07-01 00:00-04:00")][::step])
    assert joincount.count(times, times, "t1.a = t2.a and t1.a > '2024-07-01 03:00'") == 1


@pytest.mark.parametrize(
    "values", [[pd.Timestamp(1, tz="UTC"), pd.Timestamp(2)], [time(1), time(1, tzinfo=UTC)]]
)
def test_a_zone_that_would_be_dropped_is_refused(values):
    with pytest.raises(joincount.InputError, match="with a zone"):
        joincount.count(objects(*values), objects(*values), "t1.a = t2.a")
