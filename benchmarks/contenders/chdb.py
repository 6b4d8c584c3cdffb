from __future__ import annotations

from contextlib import ExitStack
from importlib import import_module

from chdb import session

from benchmarks.contenders import Answer, Contender, cores, literal
from benchmarks.formulations import sql
from benchmarks.job import ColumnType, Files, Job

TYPES: dict[ColumnType, str] = {
    "int8": "Int8",
    "int16": "Int16",
    "int32": "Int32",
    "int": "Int64",
    "float": "Float64",
    "text": "String",
    "time-s": "DateTime('UTC')",
}


class ChDB(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        self.session = session.Session()
        cleanup.callback(self.session.close)
        self.session.query(f"set max_threads = {cores()}, date_time_input_format = 'basic'")

    def prepare(self, job: Job) -> None:
        super().prepare(job)
        if job.frames or job.question.per != "total":
            import_module("pandas")  # chDB would import it during the first run, which is capped

    def run(self, job: Job, cap: float | None) -> Answer:
        # Python(name) finds a frame among the caller's variables.
        frame_t1, frame_t2 = self.frames.get("t1"), self.frames.get("t2")  # noqa: F841
        tables = ", ".join(
            f"{name} as (select * from {f'Python(frame_{name})' if job.frames else _scan(files)})"
            for name, files in job.tables.items()
        )
        query = f"with {tables} {sql(job.form, job.question)}"
        if job.question.per == "total":
            return int(self.session.query(query, "CSV").bytes())
        settings = "join_use_nulls = 1, output_format_arrow_compression_method = 'none'"
        return self.session.query(f"{query} settings {settings}", "ArrowTable")


def _scan(files: Files) -> str:
    if files.parquet:
        return f"file({literal(files.glob)}, Parquet)"
    layout = ("TSV" if files.delimiter == "\t" else "CSV") + ("WithNames" if files.header else "")
    return f"file({literal(files.glob)}, {layout}, {literal(files.declared(TYPES))})"
