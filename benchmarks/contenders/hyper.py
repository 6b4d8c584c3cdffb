from __future__ import annotations

import os
from contextlib import ExitStack

from tableauhyperapi import Connection, HyperProcess, Telemetry

from benchmarks.contenders import Answer, Contender, literal
from benchmarks.formulations import sql
from benchmarks.job import ColumnType, Files, Job

TYPES: dict[ColumnType, str] = {
    "int8": "smallint not null",
    "int16": "smallint not null",
    "int32": "integer not null",
    "int": "bigint not null",
    "float": "double precision not null",
    "text": "text not null",
    "time-s": "timestamp not null",
}


class Hyper(Contender):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__(cleanup)
        server = HyperProcess(Telemetry.DO_NOT_SEND_USAGE_DATA_TO_TABLEAU, parameters={"log_config": ""})
        self.connection = cleanup.enter_context(Connection(cleanup.enter_context(server).endpoint))

    def run(self, job: Job, cap: float | None) -> Answer:
        tables = ", ".join(f"{name} as (select * from {_scan(files)})" for name, files in job.tables.items())
        query = f"with {tables} {sql(job.form, job.question)}"
        if job.question.per == "total":
            return int(self.connection.execute_scalar_query(query))

        import pyarrow as pa

        # Hyper's client hands over rows one by one; a file is its fast way to Arrow.
        path = os.path.abspath("answer.arrows")
        self.connection.execute_command(f"copy ({query}) to {literal(path)} with (format => 'arrowstream')")
        table = pa.ipc.open_stream(pa.memory_map(path)).read_all()
        os.remove(path)
        return table


def _scan(files: Files) -> str:
    paths = f"array[{', '.join(map(literal, files.paths))}]"
    if files.parquet:
        return f"external({paths}, format => 'parquet')"
    compression = ", compression => 'gzip'" if files.gzip else ""
    return (
        f"external({paths}, columns => descriptor({files.declared(TYPES)}), format => 'csv', "
        f"delimiter => {literal(files.delimiter)}, header => {files.header}{compression})"
    )
