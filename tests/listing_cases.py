"""Folders that every way of listing has to see alike: on a disk, in S3 and through Hadoop."""

import gzip
import json
from typing import NamedTuple

import pytest
from input_files import parquet

import joincount

ROW, PARQUET_ROW = "a,b\n1,6\n", parquet(a=[1], b=[6])
T2 = "a,b\n1,1\n"  # so the count is the number of rows that were read
LICENCE = "MIT License\n\nCopyright (c) 2024 Ann\n\nPermission is granted, free of charge, to any person\n"
UNCLEAR = "may hold rows; rename it"


class Listing(NamedTuple):
    files: dict[str, str | bytes]
    path: str
    expected: int | str
    through_hadoop: str | None = None  # the refusal, where Spark's listing shows too little


def sink_log(*names):
    status = {"size": 8, "isDir": False, "modificationTime": 1, "blockReplication": 1, "blockSize": 1024}
    entries = ({"path": f"file:///moved/{name}", **status, "action": "add"} for name in names)
    return "\n".join(["v1", *map(json.dumps, entries)])


NOTES = {"README.md": "#", "LICENSE": LICENCE, "readme.txt": "Sales, by day\n", "CHANGELOG.rst": "1,2\n3,4\n"}
MARKS = {
    "_SUCCESS": "{}",
    "0.csv.md5": "f00",
    ".0.csv.crc": "x",
    "_temporary/0.csv": ROW,
    "_old.csv/0.csv": ROW,
}
NAMES = {
    "data named like notes": Listing(
        dict.fromkeys(
            ["license.csv", "changelog.2024.tsv", "site=x.md/0.csv", "readme/0.csv", "x.crc/0"], ROW
        )
        | {"Licence.csv.gz": gzip.compress(ROW.encode())}
        | NOTES
        | MARKS,
        "",
        6,
    ),
    "Redshift's manifest": Listing(
        {"0000_part_00": ROW, "manifest": '{\n  "entries": []\n}\n', "cargo_manifest": ROW}, "", 2
    ),
    "Parquet beside notes": Listing(
        {"license.parquet": PARQUET_ROW, "site=x.md/0.parquet": PARQUET_ROW} | NOTES, "", 2
    ),
    "a glob over notes and marks": Listing({"license.csv": ROW, "x/0.csv": ROW} | NOTES | MARKS, "*", 2),
    "a glob that spells a note's name": Listing({"changelog.txt": ROW, "0.txt": ROW}, "changelog*.txt", 1),
    "a glob that spells a hidden folder": Listing({"x/_new/0.csv": ROW, "y/_new/0.csv": ROW}, "*/_new/*", 2),
    "a note that is named": Listing({"license.txt": ROW}, "license.txt", 1),
    "rows under a note's name": Listing({"0.txt": ROW, "changelog.txt": ROW}, "", UNCLEAR),
    "a column under a note's name": Listing({"0": ROW, "license": "a\n1\n"}, "", UNCLEAR),
    "rows under a hidden name": Listing({"0.csv": ROW, "_1.csv": ROW}, "", UNCLEAR),
    "rows under a hidden name, by a glob": Listing({"0.csv": ROW, "_1.csv": ROW}, "*.csv", UNCLEAR),
    "a glob that leaves a hidden name out": Listing({"0.csv": ROW, "_1.csv": ROW}, "[!_]*.csv", 1),
}

VERSIONED = {
    f"{form} by {way}": Listing(
        {f"lake/t/{log}": "{}", f"lake/t/{folder}/0.parquet": PARQUET_ROW},
        path.format(folder),
        rf"lake/t is a table of {form}.*spark\.read\.table",
    )
    for form, log, folder in [
        ("Delta", "_delta_log/0.json", "Xq"),
        ("Hudi", ".hoodie/hoodie.properties", "2024/01"),
        ("Iceberg", "metadata/v1.metadata.json", "data/k=1"),
    ]
    for way, path in {
        "its folder": "lake/t",
        "a folder above": "",
        "a subfolder": "lake/t/{}",
        "a file": "lake/t/{}/0.parquet",
        "a glob": "lake/t/{}/*.parquet",
        "a glob from above": "*/*/{}/*.parquet",
    }.items()
}
VERSIONED["a table beside a versioned one"] = Listing(
    {"t/_delta_log/0.json": "{}", "t2/0.parquet": PARQUET_ROW, "metadata/x.json": "{}"}, "t2", 1
)

SINK = {f"sink/k=1/{name}.csv": ROW for name in ("first", "second one", "failed")} | {
    "sink/_spark_metadata/0": sink_log("k=1/first.csv"),
    "sink/_spark_metadata/1": sink_log("k=1/second%20one.csv"),
    "sink/_spark_metadata/.2.tmp": sink_log("k=1/failed.csv"),
}
SINKS = {
    "a sink": Listing(SINK, "sink", 2),
    "a sink by a folder above": Listing(SINK | {"other/failed.csv": ROW}, "", 3),
    "a sink by a subfolder": Listing(SINK, "sink/k=1", 2),
    "a sink by a glob": Listing(SINK, "sink/*/*.csv", 2),
    "a sink's uncommitted file": Listing(SINK, "sink/k=1/failed.csv", "never committed"),
}


def part(job, attempt=1):
    return f"part-00000-tid-{job}-0f0e-{attempt}-1-c000.csv"


def commit(job, added, removed=()):
    return {f"_started_{job}": "", f"_committed_{job}": json.dumps({"added": added, "removed": removed})}


def manifest(*names):
    return json.dumps({"entries": [{"url": f"s3://bucket/export/{name}"} for name in names]})


TWO_JOBS, MAYBE_DEAD = {part(11): ROW, part(22): ROW}, "may hold parts that Databricks never committed"
JOBS = {
    "one job": Listing({part(11): ROW} | commit(11, [part(11)]), "", 1),
    "jobs whose marks were cleaned up": Listing(TWO_JOBS, "", 2),
    "a job that appended": Listing(
        TWO_JOBS | commit(11, [part(11)]) | commit(22, [part(22)]), "", 2, MAYBE_DEAD
    ),
    "a job that failed": Listing(
        TWO_JOBS | {"_started_11": ""} | commit(22, [part(22)]), "*.csv", 1, MAYBE_DEAD
    ),
    "a job that overwrote": Listing(TWO_JOBS | commit(22, [part(22)], [part(11)]), "", 1, MAYBE_DEAD),
    "a task that ran twice": Listing(
        {
            f"k=1/{name}": content
            for name, content in (commit(11, [part(11, 2)]) | {part(11): ROW, part(11, 2): ROW}).items()
        },
        "",
        1,
        MAYBE_DEAD,
    ),
    "a job that is still running": Listing({part(11): ROW, "_started_11": ""}, "", "never committed"),
    "a committed part that is missing": Listing(
        TWO_JOBS | commit(22, [part(22), part(22, 2)]), "", "which its job committed", MAYBE_DEAD
    ),
    "a damaged commit": Listing(TWO_JOBS | {"_committed_22": "{"}, "", "is not a log", MAYBE_DEAD),
    "a manifest of every part": Listing(
        {"x0000_part_00": ROW, "xmanifest": manifest("x0000_part_00")}, "", 1
    ),
    "a part of an earlier export": Listing(
        {"0000_part_00": ROW, "0001_part_00": ROW, "manifest": manifest("0000_part_00")},
        "",
        "does not list 0001",
    ),
    "a part that never arrived": Listing(
        {"0000_part_00": ROW, "manifest": manifest("0000_part_00", "0001_part_00")},
        "",
        "0001_part_00, which is missing",
    ),
}
COPIES = {
    f"a file beside {copy}": Listing({"x.csv": ROW, copy: gzip.compress(ROW.encode())}, "", "same rows twice")
    for copy in ("x.csv.gz", "x.zip", "x.csv.bak", "x.csv~")
} | {"a rotated log": Listing({"x.csv": ROW, "x.csv.1.gz": gzip.compress(ROW.encode())}, "", 2)}
LISTINGS = NAMES | VERSIONED | SINKS | JOBS | COPIES


def write_files(files, folder):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)


def check_listing(case, folder, tmp_path, **options):
    (t2 := tmp_path / "t2.csv").write_text(T2)
    if case.through_hadoop and "engine" in options:
        case = case._replace(expected=case.through_hadoop)
    if isinstance(case.expected, int):
        assert joincount.count(f"{folder}/{case.path}", t2, **options) == case.expected
        return
    with pytest.raises(joincount.InputError, match=case.expected):
        joincount.count(f"{folder}/{case.path}", t2, **options)
