"""Spring Batch 5's six tables, so that monitoring SQL written for them works."""

from functools import cache
from typing import Any

from sqlalchemy import (
    CHAR,
    BigInteger,
    Column,
    ForeignKey,
    Index,
    MetaData,
    String,
    Table,
    UniqueConstraint,
    bindparam,
)

from tminus.store.tables import ID, LONG_TEXT, OPTIONS, TIME

MESSAGE_LENGTH = 2500
STEP_COUNTS = ("commit", "read", "filter", "write", "read_skip", "write_skip", "process_skip", "rollback")


class SpringTables:
    def __init__(self, prefix: str) -> None:
        self.metadata = MetaData()
        self.prefix = prefix
        # It stays empty, and tells these tables from a Spring Batch schema in the same database.
        self.mark = self._table("TMINUS", Column("unused", BigInteger, primary_key=True, autoincrement=False))
        self.instance = self._table(
            "JOB_INSTANCE",
            Column("job_instance_id", ID, primary_key=True),
            Column("version", BigInteger, default=0),
            Column("job_name", String(100), nullable=False),
            Column("job_key", String(32), nullable=False),
            UniqueConstraint("job_name", "job_key", name=f"{prefix.lower()}job_instance_key"),
        )
        self.execution = self._table(
            "JOB_EXECUTION",
            Column("job_execution_id", ID, primary_key=True),
            Column("version", BigInteger, default=0),
            Column(
                "job_instance_id", BigInteger, ForeignKey(self.instance.c.job_instance_id), nullable=False
            ),
            *_progress_columns(),
            Index(f"{prefix.lower()}job_execution_instance", "job_instance_id"),
            Index(f"{prefix.lower()}job_execution_status", "status", "job_execution_id"),
        )
        self.parameter = self._table(
            "JOB_EXECUTION_PARAMS",
            self._execution_id(),
            Column("parameter_name", String(100), nullable=False),
            Column("parameter_type", String(100), nullable=False),
            Column("parameter_value", String(2500)),
            Column("identifying", CHAR(1), nullable=False),
            Index(f"{prefix.lower()}params_execution", "job_execution_id"),
        )
        self.step = self._table(
            "STEP_EXECUTION",
            Column("step_execution_id", ID, primary_key=True),
            Column("version", BigInteger, nullable=False, default=0),
            Column("step_name", String(100), nullable=False),
            self._execution_id(),
            *_progress_columns(),
            *(Column(f"{name}_count", BigInteger, default=0) for name in STEP_COUNTS),
            Index(f"{prefix.lower()}step_execution_job", "job_execution_id"),
        )
        self.job_context = self._context("JOB_EXECUTION_CONTEXT", self.execution.c.job_execution_id)
        self.step_context = self._context("STEP_EXECUTION_CONTEXT", self.step.c.step_execution_id)
        # Built once, as it runs for every chunk.
        self.step_update = self.step.update().where(self.step.c.step_execution_id == bindparam("step"))

    def _table(self, name: str, *parts: Any) -> Table:
        return Table(self.prefix + name, self.metadata, *parts, quote=False, **OPTIONS)

    def _execution_id(self) -> Column[int]:
        return Column(
            "job_execution_id", BigInteger, ForeignKey(self.execution.c.job_execution_id), nullable=False
        )

    def _context(self, name: str, parent: Any) -> Table:
        return self._table(
            name,
            Column(parent.name, BigInteger, ForeignKey(parent), primary_key=True, autoincrement=False),
            Column("short_context", String(2500), nullable=False, default="{}"),
            Column("serialized_context", LONG_TEXT),
        )


@cache
def spring_tables(prefix: str) -> SpringTables:
    return SpringTables(prefix)


def _progress_columns() -> list[Column[Any]]:
    return [
        Column("create_time", TIME, nullable=False),
        Column("start_time", TIME),
        Column("end_time", TIME),
        Column("status", String(10)),
        Column("exit_code", String(MESSAGE_LENGTH)),
        Column("exit_message", String(MESSAGE_LENGTH)),
        Column("last_updated", TIME),
    ]
