"""Which files on a disk make up a table."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest
from listing_cases import (
    LISTINGS,
    PARQUET_ROW,
    ROW,
    SINK,
    UNCLEAR,
    Listing,
    check_listing,
    sink_log,
    write_files,
)

import joincount

pytestmark = pytest.mark.oldest
ON_DISK = {
    "a glob that spells a hidden name": Listing({"_1.csv": ROW, ".2.csv": ROW}, "_*.csv", 1),
    "a recursive glob": Listing({"0.csv": ROW, "x/y/license.csv": ROW, "x/_tmp/0.csv": ROW}, "**", 2),
    "Parquet under a note's name": Listing({"0": PARQUET_ROW, "changelog": PARQUET_ROW}, "", UNCLEAR),
    "one row under a note's name": Listing({"0.txt": ROW, "license.txt": "1,6\n"}, "", UNCLEAR),
    "aligned rows under a note's name": Listing({"0.txt": ROW, "license.txt": "a  b\n1  6\n"}, "", UNCLEAR),
    "a note in UTF-16": Listing({"0.txt": ROW, "README.txt": "Sales by day\n".encode("utf-16")}, "", 1),
    "a compacted log": Listing(SINK | {"sink/_spark_metadata/9.compact": sink_log("first.csv")}, "sink", 1),
    "a damaged log": Listing(SINK | {"sink/_spark_metadata/2": 'v1\n{"pa'}, "sink", "files are unknown"),
}


@pytest.mark.parametrize("name", LISTINGS | ON_DISK)
def test_listing(name, tmp_path):
    case = (LISTINGS | ON_DISK)[name]
    write_files(case.files, tmp_path / "t1")
    check_listing(case, tmp_path / "t1", tmp_path)


@pytest.mark.parametrize("path", ["links", "links/link", "links/link/0.parquet", "links/*/*.parquet"])
def test_a_link_into_a_versioned_table(path, tmp_path):
    write_files({"t/_delta_log/0.json": "{}", "t/k=1/0.parquet": PARQUET_ROW, "links/_SUCCESS": ""}, tmp_path)
    (tmp_path / "links" / "link").symlink_to(tmp_path / "t" / "k=1")
    check_listing(Listing({}, path, "Delta"), tmp_path, tmp_path)


def test_a_link_to_a_file_of_a_versioned_table(tmp_path):
    write_files({"t/_delta_log/0.json": "{}", "t/0.parquet": PARQUET_ROW, "links/_SUCCESS": ""}, tmp_path)
    (tmp_path / "links" / "0.parquet").symlink_to(tmp_path / "t" / "0.parquet")
    check_listing(Listing({}, "links", "Delta"), tmp_path, tmp_path)


@pytest.mark.parametrize("name", ["_part-0001", "_x.csv.001", "_2024.log", "readme.001", "license.txt"])
@pytest.mark.parametrize("rows", [ROW, "a    z\nann  x\n", "a\nNew York\nSan Jose\n"])
def test_rows_are_never_passed_over_for_their_name(name, rows, tmp_path):
    write_files({"t/0.csv": ROW, f"t/{name}": rows}, tmp_path)
    check_listing(Listing({}, "t", "may hold rows"), tmp_path, tmp_path)


def test_a_link_to_a_folder_above(tmp_path):
    write_files({"t/x/0.csv": ROW}, tmp_path)
    (tmp_path / "t" / "x" / "up").symlink_to(tmp_path / "t")
    check_listing(Listing({}, "t", "x/up .*is a link to a folder that holds it"), tmp_path, tmp_path)


def test_a_relative_glob_inside_a_versioned_table(tmp_path, monkeypatch):
    write_files({"_delta_log/0.json": "{}", "0.parquet": PARQUET_ROW}, tmp_path)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(joincount.InputError, match="Delta"):
        joincount.count("*.parquet", "*.parquet")


def test_no_member_of_an_archive_is_dropped_for_its_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        for name in ("0.csv", "__1.csv", "__MACOSX/._0.csv"):
            archive.writestr(name, ROW)
    check_listing(Listing({}, "t.zip", "holds 2 files"), tmp_path, tmp_path)


def test_a_file_url_with_a_host(tmp_path):
    write_files({"t.csv": ROW}, tmp_path)
    check_listing(Listing({}, "t.csv", "names a host"), f"file://data{tmp_path}", tmp_path)


@pytest.mark.parametrize(("name", "status"), [("t1-1.csv.xz", 2), ("t1-1 (new).csv", 2), ("t1-1.csv.md5", 0)])
def test_a_folder_of_both_tables_loses_no_shard(name, status, tmp_path):
    write_files({"t1-0.csv": ROW, name: ROW, "t2.csv": ROW}, tmp_path)
    done = subprocess.run(
        [sys.executable, "-m", "joincount", "count", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == status
    assert (name in done.stderr) == bool(status)


@pytest.mark.parametrize("way", ["a link to its folder", "a link", "a hard link", "two globs", "a list"])
def test_a_file_that_is_reached_twice_is_refused(way, tmp_path):
    write_files({"2024/x.csv": ROW}, tmp_path)
    file, table = tmp_path / "2024/x.csv", tmp_path
    if way == "a link to its folder":
        (tmp_path / "latest").symlink_to("2024")
    elif way.endswith("link"):
        (os.symlink if way == "a link" else os.link)(file, tmp_path / "y.csv")
    else:
        table = [f"{tmp_path}/*/x*", f"{tmp_path}/*/*.csv"] if way == "two globs" else [tmp_path, file]
    with pytest.raises(joincount.InputError, match=r"x\.csv.* would count the same rows twice"):
        joincount.count(table, file)


def test_copies_with_one_size_and_time_are_two_files(tmp_path):
    write_files({"x.csv": ROW}, tmp_path)
    shutil.copy2(tmp_path / "x.csv", tmp_path / "y.csv")
    assert joincount.count(tmp_path, tmp_path, "t1.a = t2.a") == 4
