"""Run: what a handler is given."""

from collections.abc import Mapping
from typing import Any

from tminus.batch.context import Options
from tminus.batch.job import Job
from tminus.core.errors import UsageError
from tminus.core.logs import log
from tminus.core.parameters import ACCOUNT, SHARD, as_text
from tminus.schedule.policy import Schedule, parameters_of
from tminus.store.repository import Repository
from tminus.store.runs import Request
lazy from tminus.batch.launcher import JobResult, launch


class Run:
    """One triggering of a handler. After a crash the handler runs again from the top, with the same date."""

    def __init__(
        self, request: Request, schedule: Schedule, repository: Repository, options: Options
    ) -> None:
        defaults, self.zone = schedule.parameters, schedule.tzinfo
        self.name = request.name
        self.business_date = request.business_date
        self.planned_at = request.planned_at
        self.parameters: Mapping[str, str] = {**defaults, **request.parameters}
        self._member = parameters_of(request.member)
        self.account = self._member.get(ACCOUNT.name)
        self.shard_index = int(self._member.get(SHARD[0].name, 0))
        self.shard_total = int(self._member.get(SHARD[1].name, 1))
        self.log = log
        self.results: list[JobResult] = []
        self.is_aside = False  # a person's -p has led to another instance than the date's own
        self._defaults, self._given = defaults, request.own_parameters
        self.repository, self.options = repository, options

    def launch(self, job: Job, parameters: Mapping[str, Any] | None = None) -> JobResult:
        """Run a job, and raise unless it completes. A complete instance gives its earlier result."""
        if not isinstance(job, Job):
            raise UsageError(f"run.launch takes a Job, found {job!r}")
        result = launch(job, self._parameters_for(job, parameters or {}), self.repository, self.options)
        self.results.append(result)
        if result.error and not result.is_complete:
            raise result.error
        return result

    def _parameters_for(self, job: Job, passed: Mapping[str, Any]) -> dict[str, Any]:
        ours = {name: value for name, value in {**self._defaults, **self._member}.items() if job.takes(name)}
        values = {**ours, **passed} | {name: ours[name] for name in ours.keys() & self._member.keys()}
        identifying = {each.name: each for each in job.parameters if each.identifying}
        identity = {name: as_text(values.get(name, each.default)) for name, each in identifying.items()}
        self.is_aside |= any(self._given[name] != identity[name] for name in self._given.keys() & identity)
        # The handler's own may steer it in any way.
        own = [name for name in self._given.keys() & self._defaults if not job.takes(name)]
        self.is_aside |= any(self._given[name] != self._defaults[name] for name in own)
        # Or the first account's instance would pass for that of every other.
        if not (self._member.keys() <= identifying.keys() or self.account in identity.values()):
            kind, declaration = ("account", "ACCOUNT") if self.account else ("shard", "*SHARD")
            raise UsageError(
                f"the handler {self.name!r} runs for each {kind}, so the job "
                f"{job.name!r} must tell them apart; declare parameters=[BUSINESS_DATE, {declaration}]"
            )
        return values | {
            name: value
            for name, value in self._given.items()
            if name not in self._defaults or job.takes(name)
        }
