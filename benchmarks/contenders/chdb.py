from __future__ import annotations

from contextlib import ExitStack
from importlib import import_module
from typing import Any

from chdb import session

from benchmarks.contenders import Contender, cores, literal
from benchmarks.formulations import INTERVAL, sql
from benchmarks.job import WINDOW_DAYS, ColumnType, Files, Job

TYPES: dict[ColumnType, str] = {
    "int": "Int64",
    "float": "Float64",
    "text": "String",
    "time": "DateTime('UTC')",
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

    def run(self, job: Job, cap: float | None) -> Any:
        # Python(name) finds a frame among the caller's variables.
        frame_t1, frame_t2 = self.frames.get("t1"), self.frames.get("t2")  # noqa: F841
        tables = ", ".join(
            f"{name} as (select * from {f'Python(frame_{name})' if job.frames else _scan(files)})"
            for name, files in job.tables.items()
        )
        interval = str(WINDOW_DAYS * 86_400) if job.form == "range" else INTERVAL  # frames take numbers only
        query = f"with {tables} {sql(job.form, job.question, interval)}"
        if job.question.per == "total":
            return int(self.session.query(query, "CSV").bytes())
        if job.question.per == "row" and job.t1.types["b"] == "time":  # a DateTime would arrive as an integer
            query = f"select * replace (toDateTime64(b, 0) as b) from ({query})"
        settings = "join_use_nulls = 1, output_format_arrow_compression_method = 'none'"
        return self.session.query(f"{query} settings {settings}", "ArrowTable")


def _scan(files: Files) -> str:
    if files.parquet:
        return f"file({literal(files.glob)}, Parquet)"
    layout = ("TSV" if files.delimiter == "\t" else "CSV") + ("WithNames" if files.header else "")
    return f"file({literal(files.glob)}, {layout}, {literal(files.declared(TYPES))})"
