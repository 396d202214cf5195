"""Run: what a handler is given."""

from collections.abc import Mapping
from typing import Any

from tminus.batch.context import Options
from tminus.batch.job import Job
from tminus.batch.launcher import JobResult, launch
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.store.repository import Repository
from tminus.store.runs import Request


class Run:
    """One triggering of a handler. After a crash the handler runs again from the top, with the same date."""

    def __init__(self, request: Request, repository: Repository, options: Options) -> None:
        self.name = request.name
        self.business_date = request.business_date
        self.planned_at = request.planned_at
        self.parameters: Mapping[str, str] = request.parameters  # from -p
        self.log = log
        self.results: list[JobResult] = []
        self._repository, self._options = repository, options

    def launch(self, job: Job, parameters: Mapping[str, Any] | None = None) -> JobResult:
        """Run a job, and raise unless it completes. A complete instance gives its earlier result."""
        if not isinstance(job, Job):
            raise UsageError(f"run.launch takes a Job, found {job!r}")
        result = launch(job, {**(parameters or {}), **self.parameters}, self._repository, self._options)
        self.results.append(result)
        if result.error and not result.is_complete:
            raise result.error
        return result
