"""Runs a date or a range of dates in the foreground, queues it for the service, or restarts one."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from tminus.batch.context import Watcher
from tminus.batch.launcher import JobResult
from tminus.core.accounting import Json
from tminus.core.errors import AlreadyComplete, Refused, Stopped, TminusError, UsageError, without_flags
from tminus.core.logs import log
from tminus.core.status import Purpose, State, Status
from tminus.operations.access import Role
from tminus.operations.desk import Desk, Subject, name_of
from tminus.operations.orders import Order, refuse_slips, requests_for
from tminus.runners.execute import Report, execute, log_ending, logging_for, record_ending, worst
from tminus.schedule import queue
from tminus.schedule.handlers import Handler
from tminus.schedule.policy import parameters_of
from tminus.store import history, runs
from tminus.store.eviction import evict_dead_owners
from tminus.store.runs import Request
from tminus.store.tables import counts_of
from tminus.workspace.plugins import launching


def run(desk: Desk, order: Order, watcher: Watcher) -> Iterator[Report]:
    """A report for each request. A failure holds up no later one; a stop or a wrong setting does."""
    handler = desk.handler(order.name)
    for problem in desk.plugins.problems:
        log.warning("a plugin cannot be used", problem=problem)
    for request in requests_for(desk, order, handler):
        yield (report := _run_one(desk, handler, request, watcher))
        if isinstance(report.error, Stopped | UsageError):
            return


def dry_run(desk: Desk, order: Order) -> list[Json]:
    order = replace(order, dry_run=True)
    return [line_for_a_program(order, report) for report in run(desk, order, Watcher())]


def line_for_a_program(order: Order, report: Report) -> Json:
    """That of `tminus run --json`. A dry run's has only the first bad rows of each job."""
    line = {"name": order.name, **report.as_json(), "message": without_flags(report.message)}
    bad_rows = [row.as_shown() for result in report.results for row in result.bad_rows]
    return line | {"dry_run": True, "bad_rows": bad_rows} if order.dry_run else line


def trigger(desk: Desk, order: Order, key: str = "") -> list[Json]:
    refuse_slips(desk, order, handler := desk.handler(order.name))
    return _queue(desk, handler, list(requests_for(desk, order, handler)), key)


def _queue(desk: Desk, handler: Handler, requests: list[Request], key: str = "") -> list[Json]:
    numbers = queue.enqueue(desk.repository, requests, handler.schedule, datetime.now(UTC), key)
    return [
        {
            "run_id": number,
            "name": each.name,
            "business_date": each.business_date,
            **parameters_of(each.member),
            "status": State.QUEUED,
        }
        for number, each in zip(numbers, requests, strict=True)
    ]


def gravest_error(reports: list[Report], is_range: bool) -> BaseException | None:
    """Among several, those that were complete are passed over."""
    passes_over = is_range or not all(report.was_complete for report in reports)
    return worst([each.error for each in reports if each.error and not (passes_over and each.was_complete)])


def not_done(reports: list[Report]) -> str:
    days = dict.fromkeys(str(each.business_date) for each in reports if each.error and not each.was_complete)
    return f"not done: {', '.join(days)}" if days else ""


def restart(desk: Desk, subject: Subject, watcher: Watcher) -> Report:
    """Ask again for what an execution's run asked for."""
    latest = desk.latest_attempt(subject)
    if error := _refusal(desk, latest):
        ending = latest.status, latest.exit_code, latest.job_execution_id, counts_of(latest)
        log_ending(
            report := Report(latest.business_date, error, [JobResult(name_of(latest), *ending, error=error)])
        )
        return report
    if latest.run_id is None:  # it was launched from Python
        handler = launching(desk.plugins.job(latest.job_name))
    else:
        handler = desk.plugins.handler(latest.name)
    return _run_one(desk, handler, _request_again(desk, latest, handler, subject.parameters), watcher)


def queue_restart(desk: Desk, subject: Subject) -> list[Json]:
    """The same, for the service to carry out."""
    latest = desk.latest_attempt(subject)
    if error := _refusal(desk, latest):
        raise error
    desk.access.require(latest.name, Role.OPERATOR)
    handler = desk.plugins.handler(latest.name)
    if latest.run_id is None and not handler.is_a_job:
        raise Refused(f"it was launched from Python; run the date, or use tminus restart {subject.name}")
    return _queue(desk, handler, [_request_again(desk, latest, handler, subject.parameters)])


def _refusal(desk: Desk, latest: Any) -> Refused | None:
    if latest.purpose == Purpose.IMPORT and latest.state != State.COMPLETED:
        return Refused(
            f"{name_of(latest)} ran in Spring Batch, whose position is of no use here; run the date"
        )
    has_ended_well = latest.status == Status.COMPLETED
    # With a number that increments, asking again for a complete instance would begin a new one.
    if latest.purpose not in (Purpose.LOAD, Purpose.RELOAD) or (
        has_ended_well and not _run_is_unfinished(desk, latest)
    ):
        refusal = AlreadyComplete if latest.state == State.COMPLETED else Refused
        return refusal(
            f"{name_of(latest)} is {latest.state.lower()}; to replace it, use run --reload --reason TEXT"
        )
    return None


def _request_again(desk: Desk, latest: Any, handler: Handler, parameters: dict[str, str]) -> Request:
    repository = desk.repository
    if latest.run_id is None:
        earlier = replace(
            handler.schedule.request(handler.name, latest.business_date, datetime.now(UTC), desk.user, ""),
            parameters=history.parameters(repository, latest.job_execution_id),
            reload=latest.purpose == Purpose.RELOAD,
            reason=latest.reason,
        )
    else:
        earlier = runs.request_of(history.run_by_id(repository, latest.run_id))
    return replace(earlier, requested_by=desk.user, parameters=earlier.parameters | parameters)


def _run_is_unfinished(desk: Desk, execution: Any) -> bool:
    """A handler may have failed after its job completed."""
    if execution.run_id is None or execution.purpose == Purpose.RELOAD:
        return False
    return bool(history.run_by_id(desk.repository, execution.run_id).state != State.COMPLETED)


def _run_one(desk: Desk, handler: Handler, request: Request, watcher: Watcher) -> Report:
    repository = desk.repository
    try:
        evict_dead_owners(repository)
        run_id = None if request.dry_run else queue.begin(repository, request, handler.schedule)
    except (TminusError, Stopped) as error:
        with logging_for(request, repository, None):
            log_ending(report := Report(request.business_date, error, member=request.member))
        return report
    report = execute(handler, request, repository, run_id, watcher)
    if run_id:
        record_ending(repository, run_id, report.result, handler.schedule)
    return report
