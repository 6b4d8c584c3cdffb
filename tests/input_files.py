"""The makings of a case of input: files in each form, and the check of their count or refusal."""

import io
import zipfile
from typing import NamedTuple
from unittest import mock

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

import joincount
from joincount.options import wording
from joincount_udfs.model.errors import InputError

MANY = 60_000  # rows; far more than are sampled
# Against T2, the row 3,25 has two matches and 4,12 has one.
T2 = "a,b\n3,10\n3,20\n3,30\n4,11\n"
ON_KEY = "t1.a = t2.a"


class Case(NamedTuple):
    t1: str | bytes | dict[str, str | bytes]  # the content of data.csv, or a folder's files
    expected: int | tuple[str, ...]
    t2: str | bytes | dict[str, str | bytes] = T2
    options: dict[str, object] | None = None


def compressed(text, codec):
    return pa.compress(text.encode(), codec, asbytes=True)


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.csv"), text, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def as_parquet(text):
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text.encode())), sink := io.BytesIO())
    return sink.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


def late(usual, last):
    """One row that no sample is likely to see, on line MANY + 2."""
    return "a,b\n" + f"{usual}\n" * MANY + f"{last}\n"


def joined(t1, t2, expected, on=ON_KEY, **options):
    return Case(t1, expected, t2, {"on": on, **options})


def filtered(t1, on, expected, **options):
    return joined(t1, "a\n1\n", expected, on, **options)


def words(*values):
    return {"data.parquet": parquet(a=list(values))}


def write_table(files, folder):
    for name, content in (files if isinstance(files, dict) else {"data.csv": files}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return str(folder)


def check_case(case, folder, **keywords):
    """Write the case under `folder` and count it; `keywords` go to joincount.count."""
    tables = write_table(case.t1, folder / "t1"), write_table(case.t2, folder / "t2")
    keywords = (case.options or {}) | keywords
    if isinstance(case.expected, int):
        count = joincount.count(*tables, **keywords)
        assert count == case.expected, f"counted {count}, not {case.expected}"
        return
    # The cases are in the command's words, so the message is left in them.
    with (
        pytest.raises(InputError) as refusal,
        mock.patch.object(wording, "in_keywords", lambda said, _: said),
    ):
        joincount.count(*tables, **keywords)
    message = str(refusal.value).replace(str(folder), "")
    assert all(word in message for word in case.expected), f"{message!r} lacks one of {case.expected}"
