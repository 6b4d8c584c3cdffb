from __future__ import annotations

import pyarrow as pa
from datafusion import SessionConfig, SessionContext

from benchmarks.contenders import Answer, Contender, cores
from benchmarks.contenders.arrow import ARROW_TYPES
from benchmarks.formulations import sql
from benchmarks.job import Job


class DataFusion(Contender):
    def run(self, job: Job, cap: float | None) -> Answer:
        context = SessionContext(SessionConfig().with_target_partitions(cores()))
        for name, files in job.tables.items():
            if job.frames:
                batches = pa.table(self.frames[name]).to_batches(max_chunksize=65_536)
                parts = min(cores(), len(batches))
                context.register_record_batches(name, [batches[part::parts] for part in range(parts)])
            elif files.parquet:
                context.register_parquet(name, files.folder)
            else:
                context.register_csv(
                    name,
                    files.folder,
                    schema=pa.schema({column: ARROW_TYPES[kind] for column, kind in files.types.items()}),
                    has_header=files.header,
                    delimiter=files.delimiter,
                    file_extension=files.suffix,
                    file_compression_type="gzip" if files.gzip else None,
                )
        answer = context.sql(sql(job.form, job.question)).to_arrow_table()
        return int(answer[0][0].as_py()) if job.question.per == "total" else answer
