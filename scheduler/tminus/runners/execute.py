"""Carries out one run in this process, and judges how it ended."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path

from sqlalchemy import Connection
from structlog.contextvars import bound_contextvars

from tminus.batch.context import Options, Watcher
from tminus.batch.flows.routes import gravest
from tminus.batch.launcher import JobResult
from tminus.core.accounting import Counts, Json
from tminus.core.errors import AlreadyComplete, NotYet, Refused, Stopped, TminusError, UsageError, describe
from tminus.core.logs import log, recording
from tminus.core.secrets import mask
from tminus.core.status import BREAKS, State
from tminus.schedule.endings import Result, conclude
from tminus.schedule.handlers import Handler
from tminus.schedule.policy import Schedule, parameters_of
from tminus.schedule.progress import already_done
from tminus.schedule.run import Run
from tminus.store import duties, runs
from tminus.store.repository import Repository
from tminus.store.runs import Request
from tminus.store.tables import run as run_table
lazy from tminus.reconcile import findings

_STATES = ((Stopped, State.STOPPED), (NotYet, State.WAITING), (Refused, State.REFUSED))
_GRAVITY = (0, 3, 4, 1, 2)  # of exit statuses, rising


@dataclass(frozen=True)
class Report:
    """What a run came to."""

    business_date: date | None
    error: BaseException | None = None
    results: list[JobResult] = field(default_factory=list)
    member: str = ""
    is_aside: bool = False  # it does not stand for its date
    classes: dict[str, int] | None = None  # if it has reconciled
    run_id: int | None = None

    @property
    def state(self) -> State:
        if self.error is None:
            return State.COMPLETED
        return next((state for kind, state in _STATES if isinstance(self.error, kind)), State.FAILED)

    @property
    def exit_status(self) -> int:
        return exit_status_of(self.error)

    @property
    def exit_code(self) -> str:
        if not self.was_complete and self.error:
            named = (result.exit_code for result in self.results if result.error is self.error)
            return next(named, self.state) if self.state == State.FAILED else self.state
        return gravest(State.COMPLETED, *(result.exit_code for result in self.results if result.is_complete))

    @property
    def was_complete(self) -> bool:
        return isinstance(self.error, AlreadyComplete)

    @property
    def message(self) -> str:
        return mask(describe(self.error)) if self.error else ""

    @property
    def counts(self) -> Counts:
        return sum((result.counts for result in self.results), Counts())

    @property
    def changes(self) -> dict[str, int] | None:
        forecasts = [result.changes for result in self.results if result.changes]
        return {name: sum(each[name] for each in forecasts) for name in forecasts[0]} if forecasts else None

    @property
    def result(self) -> Result:
        return Result(
            self.state,
            self.message,
            is_done=(self.error is None or self.was_complete) and not self.is_aside,
            is_hopeless=isinstance(self.error, UsageError),
            has_jobs=bool(self.results),
            rejects=sum(each.open_rejects for each in self.results if each.error is None),
        )

    def as_json(self) -> Json:
        failed = [result for result in self.results if result.error is self.error]
        return {
            "business_date": self.business_date,
            **parameters_of(self.member),
            "run_id": self.run_id,
            "status": self.state,
            "exit_code": self.exit_code,
            "execution_id": next((result.execution_id for result in reversed(failed or self.results)), None),
            **vars(self.counts),
            "exit_status": self.exit_status,
            "message": self.message,
            **(self.changes or {}),
            **({"classes": self.classes} if self.classes else {}),
        }


def exit_status_of(error: BaseException | None) -> int:
    return error.exit_status if isinstance(error, TminusError) else int(error is not None)


def worst(errors: list[BaseException]) -> BaseException | None:
    return max(errors, key=lambda error: _GRAVITY.index(exit_status_of(error)), default=None)


def execute(
    handler: Handler,
    request: Request,
    repository: Repository,
    run_id: int | None,
    watcher: Watcher,
    in_one_process: bool = False,
    is_poll: bool = False,
    call_for_help: Callable[[int], None] | None = None,
) -> Report:
    """A poll that finds nothing new adds nothing to the log."""
    files = Path(request.files) if request.files else None
    options = Options(
        request.requested_by,
        run_id,
        request.reload,
        request.reason,
        files,
        request.dry_run,
        watcher,
        in_one_process,
        call_for_help,
    )
    run, raised = Run(request, handler.schedule, repository, options), None
    with logging_for(request, repository, run_id):
        addresses = {
            name: repository.unchecked_database(name).address for name in repository.settings.databases
        }
        if not is_poll:
            named = {f"database_{name}": address for name, address in addresses.items()}
            log.info("run started", database=repository.db.address, **named)
        try:
            if request.is_plain and repository.db.read(lambda c: duties.was_done_by_an_executor(c, request)):
                raise already_done(request)
            handler.function(run)
        except (Exception, Stopped, SystemExit) as error:
            raised = error
            if not isinstance(error, TminusError | Stopped):
                log.debug("the handler raised", exc_info=True)
        is_aside = run.is_aside and not handler.is_a_job
        verdict = _verdict(raised, run.results)
        if isinstance(verdict, AlreadyComplete) and request.requested_by == runs.SCHEDULER:
            verdict = _dateless(run.results) or verdict
        report = Report(
            request.business_date,
            verdict,
            run.results,
            request.member,
            is_aside,
            _classes(repository, run),
            run_id,
        )
        if not (is_poll and report.state == State.WAITING):
            log_ending(report)
    return report


@contextmanager
def logging_for(request: Request, repository: Repository, run_id: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        names = {"handler": request.name, "date": request.business_date, **parameters_of(request.member)}
        stack.enter_context(bound_contextvars(**names, run=run_id))
        if run_id:
            stack.enter_context(recording(repository.logs.add))
        yield


def log_ending(report: Report) -> None:
    details = {"execution": report.as_json()["execution_id"], "status": report.state}
    if report.error is None:
        log.info("run ended", **details)
    else:
        (log.error if report.state == State.FAILED else log.warning)(report.message, **details)


def record_ending(repository: Repository, run_id: int, result: Result, schedule: Schedule) -> bool:
    """Returns whether it ended in its own way, with nobody cutting it short."""

    def end(connection: Connection) -> bool:
        mine = (run_table.c.owner == repository.token) & (run_table.c.state == State.RUNNING)
        for row in runs.find(connection, run_table.c.id == run_id, mine):
            conclude(connection, row, result, schedule, datetime.now(UTC))
            return not row.cut_state
        return False

    try:
        # The error may be an outage that has had its retries. A run left open is closed as interrupted.
        return runs.in_turn(repository, end, outage_seconds=1 if result.message else None)
    except (TminusError, Stopped) as error:
        log.warning("could not record the run's ending", reason=error)
        return False


def _classes(repository: Repository, run: Run) -> dict[str, int] | None:
    done = [
        each.execution_id
        for each in run.results
        if each.is_complete and each.execution_id and BREAKS in each.context
    ]
    return repository.db.read(lambda connection: findings.classes_of(connection, done)) if done else None


def _dateless(results: list[JobResult]) -> UsageError | None:
    """Else each later date would pass for done, with nothing loaded."""
    if any(" " in result.instance for result in results):
        return None
    return UsageError(
        f"the job {results[0].instance!r} has no identifying parameter, so it has run once and never will "
        "again; declare parameters=[BUSINESS_DATE]"
    )


def _verdict(raised: BaseException | None, results: list[JobResult]) -> BaseException | None:
    """A job's failure counts even if the handler caught it, unless a later launch completed that instance."""
    latest = {result.instance: result for result in results}
    errors = [raised] if raised else []
    errors += [result.error for result in latest.values() if result.error and not result.is_complete]
    if errors:
        return worst(errors)
    return results[0].error if results and all(result.error for result in results) else None
