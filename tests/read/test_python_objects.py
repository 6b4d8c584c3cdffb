"""Python objects in a pandas column, which only recent versions of Arrow convert."""

import uuid

import pandas as pd
import pytest
from input_cases import ID, write_table

import joincount


@pytest.mark.oldest
def test_pythons_uuids_equal_their_text(tmp_path):
    frame = pd.DataFrame({"a": [ID, uuid.UUID(int=1), None]})
    assert joincount.count(frame, write_table(f"a\n{ID}\n", tmp_path), "t1.a = t2.a") == 1
