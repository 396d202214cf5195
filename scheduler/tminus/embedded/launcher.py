"""Launcher: runs jobs from a program, with no service. It is Spring Batch's JobLauncher and JobOperator."""

import contextvars
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal, Self

from tminus.batch.code.statements import query
from tminus.batch.context import Options, Watcher
from tminus.batch.job import Job
from tminus.batch.launcher import JobResult, launch
from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import recording
from tminus.core.parameters import BUSINESS_DATE
from tminus.core.settings import load_settings
from tminus.core.status import Purpose, Status
from tminus.embedded.commands import Commands, checked_parameters, one_or_many, parameter_texts
from tminus.embedded.edge import catchable, for_a_program, reword
from tminus.operations import control, rejects
from tminus.operations.desk import Desk, Subject, name_of
from tminus.operations.explorer import JobExecution
from tminus.operations.orders import reason_for
from tminus.store import history
from tminus.store.repository import DEFAULT, Repository
from tminus.workspace.plugins import Plugins
lazy from tminus.batch.retrigger.abandon import Abandoned
lazy from tminus.batch.retrigger.mend import Mended
lazy from tminus.files.listing import checked_folder
lazy from tminus.messaging.unserved import send_what_waits
lazy from tminus.operations import running

_EARLIEST_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class Started:
    """A job that runs in the background."""

    execution_id: int
    _outcome: Future[JobResult]

    def result(self, timeout: float | None = None, *, check: bool = True) -> JobResult:
        return _checked(self._outcome.result(timeout), check)


class Launcher(Commands):
    """`settings` override those of the workspace's tminus.toml, if there is one, and of the environment."""

    def __init__(self, workspace: str | Path = ".", *, jobs: Sequence[Job] = (), **settings: Any) -> None:
        """It knows these `jobs`, those that it has launched, and the workspace's."""
        super().__init__(Desk(Repository(load_settings(Path(workspace), **settings))))
        self._jobs = {job.name: job for job in jobs}
        self._threads: list[threading.Thread] = []

    @for_a_program
    def run(
        self,
        job: Job,
        parameters: Mapping[str, Any] | None = None,
        *,
        check: bool = True,
        reload: bool = False,
        reason: str | None = None,
        files: str | Path | None = None,
        dry_run: bool = False,
    ) -> JobResult:
        """Raises unless the job completes now. Without `check`, the result holds the error."""
        reason, folder = reason_for(reason, reload, dry_run), checked_folder(Path(files)) if files else None
        options = Options(self._desk.user, reload=reload, reason=reason, files=folder, dry_run=dry_run)
        return _checked(self._launch(job, parameters, options), check)

    def start(self, job: Job, parameters: Mapping[str, Any] | None = None) -> Started:
        """Returns once the execution has its number. Raises if the launch is refused."""
        numbered, outcome = _Numbered(), Future[JobResult]()

        def work() -> None:
            try:
                outcome.set_result(self._launch(job, parameters, Options(self._desk.user, watcher=numbered)))
            except BaseException as error:
                outcome.set_exception(error)
            numbered.known.set()

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), name="launch")
        self._threads = [thread, *filter(threading.Thread.is_alive, self._threads)]
        thread.start()
        numbered.known.wait()
        if numbered.execution_id is None:
            _checked(outcome.result(), check=True)
        return Started(numbered.execution_id or 0, outcome)

    @for_a_program
    def stop(self, execution_id: int, *, force: bool = False) -> JobExecution:
        """At its next chunk boundary, on whichever machine it runs. Waits a few seconds for that."""
        control.stop(self._desk, Subject.of(self._row(execution_id)), force)
        return self.execution(execution_id)

    @for_a_program
    def restart(
        self, execution_id: int | None, parameters: Mapping[str, Any] | None = None, *, check: bool = True
    ) -> JobResult:
        """With the parameters that it had, and any that are given here."""
        found = self._row(execution_id)
        if found.run_id is not None:
            return _checked(self._run_again(found, parameters), check)
        given = {**history.parameters(self._repository, found.job_execution_id), **(parameters or {})}
        is_reload = (
            found.purpose == Purpose.RELOAD and self._is_latest(found) and found.status != Status.COMPLETED
        )
        return self.run(self._job_of(found), given, check=check, reload=is_reload, reason=found.reason)

    @for_a_program
    def abandon(
        self, execution_id: int | None, *, remove_rows: bool = False, reason: str | None = None
    ) -> Abandoned:
        return control.abandon(*self._with_its_job(execution_id), remove_rows, reason)[1]

    def export_rejects(self, execution_id: int | None, file: str | Path) -> int:
        """Writes the open ones for editing, and returns how many."""
        return rejects.export_to(self._desk, self._row(execution_id), Path(file))

    @for_a_program
    def apply_rejects(
        self, execution_id: int | None, file: str | Path, *, reason: str, check: bool = True
    ) -> Mended:
        """Loads an export's mended rows. With `check`, it then raises if any is still bad, or none loads."""
        mended = rejects.apply_file(*self._with_its_job(execution_id), Path(file), reason)
        if check and mended.exit_status:
            raise TminusError("; ".join(map(str, (mended, *mended.still_bad[:1]))))
        return mended

    @for_a_program
    def dismiss_rejects(
        self, execution_id: int | None, ids: Sequence[int] | int | Literal["all"], *, reason: str
    ) -> Mended:
        return rejects.dismiss(*self._with_its_job(execution_id), one_or_many(ids), reason)

    def query(self, sql: str, /, database: str = DEFAULT, **values: Any) -> list[Any]:
        """The rows of a query. Nothing that it changes is kept."""
        return query(self._repository.unchecked_database(database), sql, values)

    def close(self) -> None:
        """Waits for the jobs that it has started."""
        for thread in self._threads:
            thread.join()
        self._repository.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def _job_of(self, execution: Any) -> Job:
        name = execution.job_name
        if not (job := self._jobs.get(name) or self._desk.plugins.jobs.get(name)):
            raise UsageError(
                f"neither this launcher nor its workspace has the job {name!r}; give it in jobs=[...]"
            )
        return job

    def _with_its_job(self, execution_id: int | None) -> tuple[Desk, Subject]:
        job, desk = self._job_of(found := self._row(execution_id)), Desk(self._repository)
        desk.plugins = Plugins(Path(self._repository.settings.workspace), {job.name: job})
        return desk, Subject.of(found)

    def _run_again(self, execution: Any, parameters: Mapping[str, Any] | None) -> JobResult:
        """The job alone would leave the rest of its handler undone, and its date owed."""
        subject, name = (
            replace(Subject.of(execution), parameters=parameter_texts(parameters)),
            name_of(execution),
        )
        with self._own_desk() as desk:
            report = running.restart(desk, subject, Watcher())
            send_what_waits(desk)
        its_own = {each.instance: each for each in report.results}.get(name, JobResult(name, "", ""))
        return replace(its_own, status=report.state, exit_code=report.exit_code, error=report.error)

    def _is_latest(self, execution: Any) -> bool:
        latest = self._desk.latest_attempt(Subject.of(execution))
        return bool(latest.job_execution_id == execution.job_execution_id)

    def _launch(self, job: Job, parameters: Mapping[str, Any] | None, options: Options) -> JobResult:
        if not isinstance(job, Job):
            raise UsageError(f"this takes a Job, found {job!r}; to run by name, use run_handler")
        parameters = checked_parameters(parameters)
        self._jobs[job.name] = job
        with (
            self._own_desk() as desk,
            nullcontext() if options.dry_run else recording(desk.repository.logs.add),
        ):
            return launch(job, self._dated(job, parameters), desk.repository, options)

    def _dated(self, job: Job, parameters: Mapping[str, Any]) -> Mapping[str, Any]:
        """T-2 counts from this machine's date. A job has no zone, so its future is that of every zone."""
        if BUSINESS_DATE not in job.parameters or not (given := parameters.get(BUSINESS_DATE.name)):
            return parameters
        day = self._desk.date(None, given) if isinstance(given, str) else BUSINESS_DATE.parse(given)
        if day > (datetime.now(UTC) + _EARLIEST_ZONE).date():
            raise UsageError(f"{day} is in the future")
        return {**parameters, BUSINESS_DATE.name: day}


class _Numbered(Watcher):
    def __init__(self) -> None:
        self.execution_id: int | None = None
        self.known = threading.Event()

    def started(self, execution_id: int) -> None:
        self.execution_id = self.execution_id or execution_id
        self.known.set()


def _checked(result: JobResult, check: bool) -> JobResult:
    reword(result.error)
    if check and result.error:
        raise catchable(result.error)
    return result
