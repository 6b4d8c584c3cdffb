"""Where a CSV file is cut has no say in its rows."""

import gzip

import pytest

import joincount
from joincount_udfs.read.csv.chunks import CHUNK_BYTES


@pytest.fixture(scope="module")
def one_thread_of_dask(tmp_path_factory):
    from distributed import Client, LocalCluster

    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, local_directory=tmp_path_factory.mktemp("dask"), **loopback
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("engine", ["local", "dask"])
def test_many_files_with_line_breaks_in_quotes(engine, request, tmp_path):
    row = '1,"' + "so\nand, so\n" * 90 + '",6\n'
    rows = CHUNK_BYTES // len(row) + 50
    (tmp_path / "t1").mkdir()
    for number in range(60):
        (tmp_path / "t1" / f"{number}.csv").write_text("a,note,b\n" + row * (rows + number))
    (tmp_path / "t2.csv").write_text("a,b\n1,1\n")
    options = (
        {"threads": 1} if engine == "local" else {"engine": request.getfixturevalue("one_thread_of_dask")}
    )
    assert joincount.count(tmp_path / "t1", tmp_path / "t2.csv", **options) == 60 * rows + sum(range(60))


@pytest.mark.parametrize(("name", "pack"), [("t.csv", bytes), ("t.csv.gz", gzip.compress)])
def test_only_the_last_line_is_a_footer(name, pack, tmp_path):
    rows = CHUNK_BYTES // 4
    (tmp_path / name).write_bytes(pack(b"word\n" + b"(2 rows)\n" * (rows + 1)))
    (tmp_path / "t2.csv").write_text("word\n(2 rows)\nother\n")
    assert joincount.count(tmp_path / name, tmp_path / "t2.csv", "t1.word = t2.word") == rows
