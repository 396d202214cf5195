"""Runs a job, a step or a handler in one call, in a temporary workspace with a temporary database."""

import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from datetime import date as Date
from functools import partial
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from tminus.batch.code.statements import Statement, query
from tminus.batch.context import Watcher
from tminus.batch.job import Job
from tminus.batch.steps import Step
from tminus.core.accounting import Counts, Json, Reject
from tminus.core.errors import LeaseLost, Refused, UsageError
from tminus.core.parameters import BUSINESS_DATE, Parameter, as_text
from tminus.core.settings import ANY_NAME, DEFAULT_DATABASE_URL, DatabaseSettings, Settings, SourceSettings
from tminus.operations.desk import Desk
from tminus.operations.explorer import Explorer, StepExecution
from tminus.runners.execute import execute
from tminus.schedule.handlers import Handler, labels
from tminus.store.repository import Repository
from tminus.store.runs import Request
from tminus.workspace.plugins import launching


class Setting(TypedDict, total=False):
    parameters: Mapping[str, Any]
    files: Mapping[str, str | bytes] | str | Path  # by path, or a folder to copy; every source offers them
    setup: Sequence[str]  # SQL to run first
    database_url: str  # in place of SQLite; every named database is this one too
    crash_after_chunk: int | None


class Crash(LeaseLost):
    """Like a process that dies: no listener is called, and no route is taken."""

    def __init__(self) -> None:
        Exception.__init__(self, "crashed, as the test asked")


class Trial:
    """How a run ended. Its workspace, `folder`, lasts as long as this object."""

    status: str
    exit_code: str
    message: str
    error: BaseException | None
    counts: Counts
    context: Json
    steps: list[StepExecution]  # of the latest attempt
    rejects: list[Reject]

    def __init__(self, handler: Handler, date: Date | str | None, setting: Setting) -> None:
        for name in setting.keys() - Setting.__annotations__.keys():
            raise UsageError(f"there is no option {name!r}; give a job's parameters as parameters={{...}}")
        self.folder = Path(tempfile.mkdtemp(prefix="tminus-test-")).resolve()
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        self.add_files(setting.get("files", {}))
        # Without the environment, so that a test cannot reach a real database or bank.
        self._settings = Settings(
            workspace=str(self.folder),
            database_url=(url := setting.get("database_url", DEFAULT_DATABASE_URL)),
            databases={ANY_NAME: DatabaseSettings(url=url)},
            sources={ANY_NAME: SourceSettings(url=self.folder.as_uri())},
        )
        with Repository(self._settings) as repository:
            for sql in setting.get("setup", ()):
                repository.db.write(partial(Statement(sql).run, values={}))
        day = None if date is None else BUSINESS_DATE.parse(date)
        planned_at = handler.schedule.planned_for(day) if day else datetime.now(UTC)
        self._handler, self._request = handler, Request(handler.name, day, planned_at, "test")
        self.restart(setting.get("parameters"), crash_after_chunk=setting.get("crash_after_chunk"))

    def restart(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        crash_after_chunk: int | None = None,
        reload: bool = False,
    ) -> Self:
        """Run the same again, on the same database."""
        given = {name: as_text(value) for name, value in (parameters or {}).items()}
        self._request = replace(self._request, parameters=self._request.parameters | given, reload=reload)
        with Repository(self._settings) as repository:
            report = execute(
                self._handler,
                self._request,
                repository,
                None,
                _Crashing(crash_after_chunk),
                in_one_process=True,
            )
            self.status, self.exit_code, self.message = report.state, report.exit_code, report.message
            self.error, self.counts = report.error, report.counts
            self.context = report.results[-1].context if report.results else {}
            explorer, results = (
                Explorer(Desk(repository)),
                [each for each in report.results if each.execution_id],
            )
            self.steps = [
                step
                for result in results
                if not isinstance(result.error, Refused)
                for step in explorer.execution(result.execution_id).steps
            ]
            self.rejects = [reject for result in results for reject in explorer.rejects(result.execution_id)]
        return self

    def add_files(self, files: Mapping[str, str | bytes] | str | Path) -> Self:
        if not isinstance(files, Mapping):
            shutil.copytree(
                files, self.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*", "tminus.toml")
            )
            return self
        for name, content in files.items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self

    def query(self, sql: str, /, **values: Any) -> list[tuple[Any, ...]]:
        with Repository(self._settings) as repository:
            return list(map(tuple, query(repository.db, sql, values)))

    def __repr__(self) -> str:
        return f"Trial({self.exit_code}: {self.message or self.counts})"


def run_job(job: Job, date: Date | str | None = None, **setting: Unpack[Setting]) -> Trial:
    return Trial(launching(job), date, setting)


def run_step(
    step: Step, date: Date | str | None = None, *, context: Json | None = None, **setting: Unpack[Setting]
) -> Trial:
    """As the only step of a job, whose context holds `context`. Each parameter has the type of its value."""

    def before_job(job: Any) -> None:
        job.context |= (context or {}) | job.context

    given = setting.get("parameters", {})
    declared = [BUSINESS_DATE] * bool(date) + [Parameter(name, type(value)) for name, value in given.items()]
    return run_job(Job(step.name, step, parameters=declared, listeners=[before_job]), date, **setting)


def run_handler(function: Callable[..., object], date: Date | str, **setting: Unpack[Setting]) -> Trial:
    """`date` is the business date."""
    if not (handlers := labels(function)):
        raise UsageError(f"{function!r} is no handler; label it with @handler(name)")
    return Trial(handlers[0], date, setting)


class _Crashing(Watcher):
    def __init__(self, after: int | None) -> None:
        self._left, self._lock = after, threading.Lock()

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        with self._lock:
            if self._left is not None:
                self._left -= 1
                if self._left <= 0:
                    raise Crash
