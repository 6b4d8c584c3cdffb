from __future__ import annotations

from contextlib import ExitStack

import duckdb

from benchmarks.contenders import Answer, Contender, cores, literal
from benchmarks.formulations import sql
from benchmarks.job import ColumnType, Files, Job

TYPES: dict[ColumnType, str] = {
    "int8": "tinyint",
    "int16": "smallint",
    "int32": "integer",
    "int": "bigint",
    "float": "double",
    "text": "varchar",
    "time-s": "timestamp",
}


class DuckDB(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.connection = duckdb.connect(
            config={
                "threads": cores(),
                "preserve_insertion_order": False,  # faster, and answers are compared in any order
                "autoinstall_known_extensions": False,
            }
        )
        cleanup.callback(self.connection.close)

    def prepare(self, job: Job) -> None:
        super().prepare(job)
        for setting, option in [("memory_limit", "memory_limit"), ("temp_directory", "scratch")]:
            if option in job.options:
                self.connection.execute(f"set {setting} = {literal(str(job.options[option]))}")

    def run(self, job: Job, cap: float | None) -> Answer:
        for name, files in job.tables.items():
            if job.frames:
                self.connection.register(name, self.frames[name])
            else:
                self.connection.execute(f"create or replace temp view {name} as from {_scan(files)}")
        result = self.connection.sql(sql(job.form, job.question))
        return int(result.fetchall()[0][0]) if job.question.per == "total" else result.to_arrow_table()


def _scan(files: Files) -> str:
    if files.parquet:
        return f"read_parquet({literal(files.glob)})"
    columns = {name: TYPES[kind] for name, kind in files.types.items()}
    return (
        f"read_csv({literal(files.glob)}, columns = {columns}, delim = {literal(files.delimiter)}, "
        f"header = {files.header}, auto_detect = false)"
    )
