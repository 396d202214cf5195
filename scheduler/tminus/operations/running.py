"""Runs a date or a range of dates in the foreground, or restarts one."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

from tminus.batch.context import Watcher
from tminus.core.errors import AlreadyComplete, Refused, Stopped, TminusError, UsageError
from tminus.core.logs import log
from tminus.core.parameters import BUSINESS_DATE
from tminus.core.status import Purpose, State, Status
from tminus.operations.desk import Desk, Subject, checked_reason, name_of
from tminus.runners.execute import Report, execute, log_ending, logging_for, record_ending, worst
from tminus.schedule.handlers import Handler
from tminus.store import history, runs, tables
from tminus.store.eviction import evict_dead_owners
from tminus.store.runs import Request
from tminus.workspace.plugins import launching

_LONGEST_RANGE = 3660  # days


@dataclass(frozen=True)
class Order:
    """A run as a person asks for it."""

    name: str
    date: str | None = None
    first: str | None = None
    last: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    reload: bool = False
    reason: str | None = None
    files: Path | None = None
    dry_run: bool = False


def run(desk: Desk, order: Order, watcher: Watcher) -> Iterator[Report]:
    """A report for each date. A failure holds up no later date; a stop or a wrong setting does."""
    handler = desk.plugins.handler(order.name)
    reason = checked_reason(order.reason, "--reload" if order.reload and not order.dry_run else None)
    if BUSINESS_DATE.name in order.parameters:
        raise UsageError("give the date with --date")
    if order.files and not order.files.is_dir():
        raise UsageError(f"--files needs a folder, and {order.files} is none")
    files = str(order.files.resolve()) if order.files else None
    dates = _dates(desk, order, handler)
    for problem in desk.plugins.problems:
        log.warning("a plugin cannot be used", problem=problem)
    for day, planned_at in dates:
        request = Request(
            order.name,
            day,
            planned_at,
            desk.user,
            order.parameters,
            order.reload,
            reason,
            files,
            order.dry_run,
        )
        yield (report := _run_one(desk, handler, request, watcher))
        if isinstance(report.error, Stopped | UsageError):
            return


def exit_status(reports: list[Report], is_range: bool) -> int:
    """A range passes over the dates that were complete."""
    return worst([0 if is_range and report.was_complete else report.exit_status for report in reports])


def restart(desk: Desk, subject: Subject, watcher: Watcher) -> Report:
    """Ask again for what an execution's run asked for."""
    repository, found = desk.repository, desk.execution(subject)
    of_instance = tables.execution.c.job_instance_id == found.job_instance_id
    latest = history.executions(repository, of_instance, limit=1)[0]
    has_ended_well = latest.status == Status.COMPLETED
    # With a number that increments, asking again for a complete instance would begin a new one.
    if latest.purpose not in (Purpose.LOAD, Purpose.RELOAD) or (
        has_ended_well and not _run_is_unfinished(desk, latest)
    ):
        refusal = AlreadyComplete if latest.state == State.COMPLETED else Refused
        error = refusal(
            f"{name_of(latest)} is {latest.state.lower()}; to replace it, use run --reload --reason TEXT"
        )
        log_ending(report := Report(latest.business_date, error))
        return report
    if latest.run_id is None:  # it was launched from Python
        handler, stored = (
            launching(desk.plugins.job(latest.job_name)),
            history.parameters(repository, latest.job_execution_id),
        )
        is_reload = latest.purpose == Purpose.RELOAD
        earlier = Request(
            handler.name, latest.business_date, datetime.now(UTC), desk.user, stored, is_reload, latest.reason
        )
    else:
        earlier = runs.request_of(history.run_by_id(repository, latest.run_id))
        handler = desk.plugins.handler(earlier.name)
    request = replace(earlier, requested_by=desk.user, parameters=earlier.parameters | subject.parameters)
    return _run_one(desk, handler, request, watcher)


def _run_is_unfinished(desk: Desk, execution: Any) -> bool:
    """A handler may have failed after its job completed."""
    if execution.run_id is None or execution.purpose == Purpose.RELOAD:
        return False
    return bool(history.run_by_id(desk.repository, execution.run_id).state != State.COMPLETED)


def _run_one(desk: Desk, handler: Handler, request: Request, watcher: Watcher) -> Report:
    repository = desk.repository
    try:
        evict_dead_owners(repository)
        run_id = None if request.dry_run else runs.begin(repository, request)
    except (TminusError, Stopped) as error:
        with logging_for(request, repository, None):
            log_ending(report := Report(request.business_date, error))
        return report
    report = execute(handler, request, repository, run_id, watcher)
    if run_id:
        record_ending(repository, run_id, report.state, report)
    return report


def _dates(desk: Desk, order: Order, handler: Handler) -> list[tuple[date | None, datetime]]:
    schedule, now = handler.schedule, datetime.now(UTC)
    if bool(order.first) != bool(order.last) or (order.date and order.first):
        raise UsageError("give either --date, or both --from and --to")
    if order.date is None and not order.first:
        if order.name not in desk.plugins.handlers:
            return [(None, now)]  # a job says for itself if it needs a date
        planned_at = schedule.latest_due(now)
        return [(schedule.business_date(planned_at), planned_at)]
    first, last = (desk.date(order.name, text or order.date or "") for text in (order.first, order.last))
    if last > (today := schedule.day_of(now)):
        raise UsageError(f"{last} is in the future; it is {today} in {schedule.zone or 'this zone'}")
    if not 0 <= (last - first).days < _LONGEST_RANGE:
        raise UsageError(f"--from must not be after --to, nor more than {_LONGEST_RANGE} days before it")
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    return [(day, schedule.planned_for(day)) for day in days]
