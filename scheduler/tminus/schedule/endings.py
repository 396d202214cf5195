"""What follows when a run ends: another attempt, or its duty's outcome, with alerts and releases."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Connection, select, update

from tminus.core.accounting import Json
from tminus.core.status import State
from tminus.schedule import alerts, holds
from tminus.schedule.policy import Schedule
from tminus.store import duties, runs, staleness
from tminus.store.duties import Outcome, same_duty
from tminus.store.executions import storable
from tminus.store.runs import request_of
from tminus.store.tables import duty, run

MOST_CRASHES = 10  # a run that kills its process every time must not loop all night


@dataclass(frozen=True)
class Result:
    state: State
    message: str = ""
    is_done: bool = False  # its duty is
    is_hopeless: bool = False  # running again will not help
    has_jobs: bool = True
    rejects: int = 0


def conclude(connection: Connection, row: Any, result: Result, schedule: Schedule, now: datetime) -> None:
    """For a run that is under way or interrupted."""
    if row.cut_state and not result.is_done:
        result = Result(State(row.cut_state), row.cut_reason, rejects=result.rejects)
    result, changes = _next_attempt(row, result, schedule, now)
    over = {"ended_at": now, "timeout_at": None, "cut_state": None, "cut_reason": None}
    runs.change(connection, row.id, state=result.state, message=storable(result.message), **over, **changes)
    if "not_before" not in changes:
        _settle(connection, row, result, now)
    if result.rejects:
        alerts.rejected(connection, row, result.rejects, now)
    alerts.send_if_gathered(connection, row, now)


def conclude_interrupted(connection: Connection, schedules: Mapping[str, Schedule], now: datetime) -> None:
    for row in runs.find(connection, run.c.state == State.INTERRUPTED):
        conclude(
            connection, row, Result(State.INTERRUPTED, row.message), schedules.get(row.name, Schedule()), now
        )


def cancel(connection: Connection, row: Any, state: State, reason: str, now: datetime) -> None:
    """For a run that has no process."""
    runs.change(connection, row.id, state=state, message=reason, not_before=None, ended_at=now)
    _pass_over(connection, row, now)


def close_duty(connection: Connection, row: Any, outcome: Outcome, why: str, now: datetime) -> bool:
    """`row` is a run or a duty. Returns whether that is news."""
    if not duties.close(connection, same_duty(duty, row), outcome):
        return False
    runs.close(connection, same_duty(run, row) & run.c.is_once, State.REFUSED, why, now)
    holds.release(connection, row, now)
    return True


def _next_attempt(row: Any, result: Result, schedule: Schedule, now: datetime) -> tuple[Result, Json]:
    """With `not_before` among the changes if there is one."""
    is_once = row.is_once or request_of(row).is_plain
    if result.state == State.QUEUED:  # it was cut short through no fault of its own
        return result, {"not_before": row.planned_at, "is_once": is_once}
    if result.state == State.INTERRUPTED:
        if (crashes := row.crashes + 1) >= MOST_CRASHES:
            return Result(State.FAILED, f"{result.message}, for the {crashes}th time"), {"crashes": crashes}
        when = now + timedelta(seconds=2**crashes / 4) if row.crashes else min(row.planned_at, now)
        return replace(result, state=State.QUEUED), {
            "not_before": when,
            "crashes": crashes,
            "is_once": is_once,
        }
    if not row.is_served:
        return result, {}
    if result.state == State.WAITING:
        if now >= (give_up_at := row.give_up_at or schedule.give_up_by(now)):
            return replace(result, state=State.FAILED, message=f"gave up waiting: {result.message}"), {}
        when = min(now + timedelta(seconds=schedule.poll), give_up_at)
        return result, {
            "not_before": when,
            "give_up_at": give_up_at,
            "waits": row.waits + 1,
            "is_once": is_once,
        }
    if result.state == State.FAILED and not result.is_hopeless and row.failures < schedule.retries:
        when = now + schedule.retry_after(failures := row.failures + 1)
        return replace(result, state=State.RETRYING), {
            "not_before": when,
            "failures": failures,
            "is_once": is_once,
        }
    return result, {}


def _settle(connection: Connection, row: Any, result: Result, now: datetime) -> None:
    if result.is_done and request_of(row).is_a_job:  # a fire asks for all that its handler does
        is_fired = connection.scalar(select(duty.c.is_fired).where(same_duty(duty, row)))
        result = replace(result, is_done=not is_fired, state=State.COMPLETED if is_fired else result.state)
    if result.is_done:
        if row.requested_by == runs.SCHEDULER:  # a person has asked for what was coming anyway
            for other in runs.find(connection, same_duty(run, row), run.c.not_before.is_not(None)):
                runs.change(connection, other.id, is_once=other.is_once or request_of(other).is_plain)
        is_news = close_duty(connection, row, Outcome.DONE, f"completed by run {row.id}", now)
        if result.state == State.COMPLETED:
            _note_new_work(connection, row, result, not is_news, now)
        if is_news or result.state == State.COMPLETED:
            alerts.recover_if_done(connection, row, now)
    elif result.state == State.KILLED:
        _pass_over(connection, row, now)
    elif result.state in (State.FAILED, State.REFUSED):
        is_wrong_call = not row.is_served and (result.is_hopeless or result.state == State.REFUSED)
        if not is_wrong_call:
            alerts.failed(connection, row, result.message, now)


def _note_new_work(connection: Connection, row: Any, result: Result, was_done: bool, now: datetime) -> None:
    is_reload = request_of(row).reload
    if is_reload or not result.has_jobs:
        made_since = same_duty(duty, row) & (duty.c.stale_at < row.started_at)
        if connection.scalar(select(duty.c.stale).where(made_since)):
            connection.execute(update(duty).where(made_since).values(stale=None, stale_at=None))
    if is_reload and was_done and not result.has_jobs:  # a job's own ending says so
        staleness.date_changed(connection, row.name, row.business_date, row.member, "was reloaded", now)


def _pass_over(connection: Connection, row: Any, now: datetime) -> None:
    """One fire of many is not owed for ever. A date is."""
    if duties.is_by_time(row.slot) and row.requested_by == runs.SCHEDULER:
        close_duty(connection, row, Outcome.SKIPPED, "its fire was skipped", now)
