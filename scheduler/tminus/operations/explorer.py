"""Explorer: the history of jobs, for a program. It is Spring Batch's JobExplorer."""

from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from tminus.core.accounting import Counts, Json
from tminus.core.errors import UsageError
from tminus.operations.desk import Desk, Subject
from tminus.operations.rejects import StoredReject, listed
from tminus.store import history, tables
from tminus.store.eviction import evict_dead_owners
lazy from tminus.batch.job import Job


@dataclass(frozen=True)
class JobInstance:
    job: str
    business_date: date | None
    parameters: dict[str, str]  # those that identify it
    state: str
    counts: Counts
    open_rejects: int
    execution_id: int  # the latest


@dataclass(frozen=True)
class _Ended:
    status: str
    exit_code: str
    message: str
    started_at: datetime
    ended_at: datetime | None
    context: Json


@dataclass(frozen=True)
class StepExecution(_Ended):
    name: str
    commit_count: int
    rollback_count: int
    read_count: int
    filter_count: int
    write_count: int
    read_skip_count: int
    process_skip_count: int
    write_skip_count: int


@dataclass(frozen=True)
class JobExecution(_Ended):
    execution_id: int
    job: str
    business_date: date | None
    parameters: dict[str, str]
    purpose: str
    counts: Counts  # the instance's, when this execution ended
    steps: list[StepExecution]


class Explorer:
    def __init__(self, desk: Desk) -> None:
        self._desk, self._repository = desk, desk.repository

    def job_names(self) -> list[str]:
        return history.job_names(self._repository)

    def instances(self, job: str | Job | None = None, limit: int = 100) -> list[JobInstance]:
        """The latest first."""
        evict_dead_owners(self._repository)
        names = ("job", "business_date", "parameters", "state", "open_rejects", "execution_id")
        return [
            JobInstance(
                counts=Counts(**{name: day[name] for name in vars(Counts())}),
                **{name: day[name] for name in names},
            )
            for day in history.days(self._repository, _name_of(job) if job else None, limit)
        ]

    def executions(
        self, of: str | Job | JobInstance | None = None, *, running: bool = False, limit: int = 100
    ) -> list[JobExecution]:
        """Those of a job, of an instance, or all; the latest first."""
        evict_dead_owners(self._repository)
        conditions: list[Any] = [tables.execution.c.owner.is_not(None)] if running else []
        if isinstance(of, JobInstance):
            conditions.append(
                tables.execution.c.job_instance_id == self._row(of.execution_id).job_instance_id
            )
        elif of:
            conditions.append(tables.instance.c.job_name == _name_of(of))
        return list(map(self._execution, history.executions(self._repository, *conditions, limit=limit)))

    def execution(self, execution_id: int | None) -> JobExecution:
        return self._execution(self._row(execution_id))

    def rejects(self, execution_id: int | None, *, all: bool = False) -> list[StoredReject]:
        """The open ones of its instance, or `all`."""
        return list(listed(self._desk, self._row(execution_id), closed_too=all))

    def _row(self, execution_id: int | None) -> Any:
        if (subject := Subject(str(execution_id))).execution_id is None:
            raise UsageError(f"give an execution's number, found {execution_id!r}; instances() lists them")
        return self._desk.execution(subject)

    def _execution(self, row: Any) -> JobExecution:
        number = row.job_execution_id
        return JobExecution(
            **history.ending(row),
            context=history.job_context(self._repository, number),
            execution_id=number,
            job=row.job_name,
            business_date=row.business_date,
            parameters=history.parameters(self._repository, number),
            purpose=row.purpose,
            counts=tables.counts_of(row),
            steps=[StepExecution(**step) for step in history.steps(self._repository, number)],
        )


def _name_of(job: str | Job) -> str:
    return job if isinstance(job, str) else job.name
