"""Removes old logs, raw files and history. Instances, checkpoints and each date's duty stay for ever."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, delete, exists, select

from tminus.core.logs import log
from tminus.core.status import SETTLED, State, Status
from tminus.store.duties import Outcome, same_duty
from tminus.store.moving_tables import call
from tminus.store.repository import Repository
from tminus.store.spring_tables import SpringTables
from tminus.store.tables import alert, duty, execution, fetched_file, instance, log_line, run

_BATCH = 1000  # rows a transaction, so that no load waits long for it


def purge(repository: Repository, now: datetime) -> None:
    days = repository.settings.retention
    if days.logs_days:
        _delete(repository, log_line, log_line.c.logged_at < now - timedelta(days.logs_days))
    if days.files_days:
        _purge_files(repository, now - timedelta(days.files_days))
    if days.history_days:
        _purge_history(repository, now - timedelta(days.history_days))


def forget_idle_waits(connection: Connection, spring: SpringTables, run_id: int) -> None:
    """Of the polls that found nothing, only the last is worth an execution in the history."""
    step = spring.step.c
    has_worked = exists().where(
        step.job_execution_id == execution.c.job_execution_id,
        (step.exit_code != State.WAITING) | (step.commit_count > 0),
    )
    idle = _superseded(spring).where(
        execution.c.run_id == run_id, spring.execution.c.exit_code == State.WAITING
    )
    _forget_executions(spring, connection, list(connection.scalars(idle.where(~has_worked))))


def _purge_files(repository: Repository, cutoff: datetime) -> None:
    """Each machine removes its own."""
    query = select(fetched_file.c.path).distinct().where(fetched_file.c.path.is_not(None))
    query = query.where(fetched_file.c.job_execution_id == execution.c.job_execution_id)
    query = query.where(execution.c.job_instance_id.in_(_long_settled(repository.spring, cutoff)))
    folder, count = repository.settings.state_folder("files"), 0
    for path in map(Path, repository.db.read(lambda connection: list(connection.scalars(query)))):
        with suppress(OSError):  # it is gone already, or its folder holds more
            if path.is_relative_to(folder) and path.stat().st_mtime < cutoff.timestamp():
                path.unlink()
                count += 1
                for parent in path.relative_to(folder).parents[:-1]:
                    (folder / parent).rmdir()
    if count:
        log.info("removed old raw files", files=count)


def _purge_history(repository: Repository, cutoff: datetime) -> None:
    spring = repository.spring
    is_old = execution.c.job_instance_id.in_(_long_settled(spring, cutoff))
    steps = select(spring.step.c.step_execution_id)
    steps = steps.where(spring.step.c.job_execution_id == execution.c.job_execution_id, is_old)
    _in_batches(repository, steps, partial(_forget_steps, spring))
    attempts = _superseded(spring).where(is_old, spring.execution.c.status != Status.COMPLETED)
    _in_batches(repository, attempts, partial(_forget_executions, spring))
    _delete(
        repository,
        run,
        (run.c.ended_at < cutoff) & run.c.not_before.is_(None),
        run.c.state.not_in((State.RUNNING, State.INTERRUPTED)),
        ~exists().where(execution.c.run_id == run.c.id),
        ~exists().where(same_duty(duty, run.c), duty.c.outcome == Outcome.OPEN),
    )
    _delete(repository, call, call.c.code.is_not(None), ~exists().where(run.c.id == call.c.run_id))
    _delete(repository, alert, alert.c.created_at < cutoff, alert.c.not_before.is_(None), ~alert.c.is_open)
    _thin_out_fires(repository, cutoff)


def _thin_out_fires(repository: Repository, cutoff: datetime) -> None:
    """Of a date's many fires, the last that was done is enough to remember."""
    later = duty.alias()
    is_followed = exists().where(
        (later.c.name == duty.c.name) & (later.c.business_date == duty.c.business_date),
        (later.c.member == duty.c.member) & (later.c.slot > duty.c.slot) & (later.c.outcome == Outcome.DONE),
    )
    old = select(duty).where(duty.c.planned_at < cutoff, duty.c.outcome != Outcome.OPEN, is_followed)

    def remove(connection: Connection) -> int:
        rows = connection.execute(old.limit(_BATCH)).all()
        return sum(connection.execute(delete(duty).where(same_duty(duty, row))).rowcount for row in rows)

    while repository.db.write(remove) and not repository.stop.is_set():
        pass


def _long_settled(spring: SpringTables, cutoff: datetime) -> Select[Any]:
    latest = spring.execution.alias("latest")
    return select(instance.c.job_instance_id).where(
        instance.c.state.in_(SETTLED),
        instance.c.job_execution_id == latest.c.job_execution_id,
        latest.c.end_time < cutoff.replace(tzinfo=None),
    )


def _superseded(spring: SpringTables) -> Select[Any]:
    """One that fetched files stays: a reload asks it which files the date had."""
    ours = execution.c
    return select(ours.job_execution_id).where(
        ours.job_execution_id == spring.execution.c.job_execution_id,
        ~exists().where(
            instance.c.job_instance_id == ours.job_instance_id,
            instance.c.job_execution_id == ours.job_execution_id,
        ),
        ~exists().where(fetched_file.c.job_execution_id == ours.job_execution_id),
    )


def _forget_executions(spring: SpringTables, connection: Connection, numbers: Sequence[int]) -> None:
    if numbers:
        steps = select(spring.step.c.step_execution_id).where(spring.step.c.job_execution_id.in_(numbers))
        _forget_steps(spring, connection, list(connection.scalars(steps)))
        for table in (spring.job_context, spring.parameter, spring.execution, execution, log_line):
            connection.execute(delete(table).where(table.c.job_execution_id.in_(numbers)))


def _forget_steps(spring: SpringTables, connection: Connection, numbers: Sequence[int]) -> None:
    for table in (spring.step_context, spring.step):
        connection.execute(delete(table).where(table.c.step_execution_id.in_(numbers)))


def _delete(repository: Repository, table: Table, *conditions: ColumnElement[bool]) -> None:
    def remove(connection: Connection, numbers: Sequence[int]) -> None:
        connection.execute(delete(table).where(table.c.id.in_(numbers)))

    _in_batches(repository, select(table.c.id).where(*conditions), remove)


def _in_batches(
    repository: Repository, query: Select[Any], remove: Callable[[Connection, Sequence[int]], None]
) -> None:
    while not repository.stop.is_set():
        if not (
            numbers := repository.db.read(lambda connection: list(connection.scalars(query.limit(_BATCH))))
        ):
            return
        repository.db.write(lambda connection: remove(connection, numbers))
