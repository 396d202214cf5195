"""`tminus serve`: APScheduler queues each fire, and child processes carry out the queue."""

from datetime import UTC, datetime
from multiprocessing.process import BaseProcess

from apscheduler.schedulers.background import BackgroundScheduler

from tminus.core.errors import Stopped, TminusError, UsageError, suggest
from tminus.core.logs import log
from tminus.runners.children import Listing, list_plugins, start_run
from tminus.schedule.cron import Cron
from tminus.schedule.handlers import Schedule
from tminus.store import runs
from tminus.store.eviction import evict_dead_owners
from tminus.store.repository import Repository

_TICK_SECONDS = 0.25
_RETRY_SECONDS = 5
_SCHEDULER = "schedule"


def serve(repository: Repository) -> None:
    """Returns when `repository.stop` is set and every run has stopped."""
    if repository.is_in_memory:
        raise UsageError("the service must remember what it has run; set database_url to a file or a server")
    address = repository.db.address
    listing = list_plugins(repository.settings.workspace)
    for problem in listing.problems:
        log.error("a plugin cannot be used", problem=problem)
    if not listing.schedules and not listing.problems and not repository.settings.path("jobs").is_dir():
        raise UsageError(
            f"{repository.settings.workspace} has no handlers; make a workspace with tminus init DIR"
        )
    scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True})
    for name, schedule in listing.schedules.items():
        if cron := schedule.fires:
            timer = _Timer(repository, name, schedule, cron)
            scheduler.add_job(timer.queue_due_fires, cron.trigger(), name=name)
            log.info("scheduled", handler=name, cron=cron.expression, next=timer.next_fire)
    _queue_runs_at_start(repository, listing)
    scheduler.start()
    log.info("serving", workspace=repository.settings.workspace, database=address)
    children: dict[int, BaseProcess] = {}
    try:
        while not repository.stop.wait(_TICK_SECONDS):
            try:
                _tend(repository, children)
            except TminusError as error:
                log.error("cannot read the queue", reason=error)
                repository.stop.wait(_RETRY_SECONDS)
    except Stopped:
        pass
    finally:
        repository.stop.set()
        scheduler.shutdown()
        log.info("stopping", runs=len(children))
        for child in children.values():
            child.terminate()
        for child in children.values():
            child.join()


def _queue_runs_at_start(repository: Repository, listing: Listing) -> None:
    """Each as `tminus run NAME` would have it."""
    names, now = repository.settings.names_to_run_at_start, datetime.now(UTC)
    known = {*listing.schedules, *listing.jobs}
    for name in (name for name in names if name not in known and not listing.problems):
        raise UsageError(f"run_at_start names {name!r}, which is no handler or job; {suggest(name, known)}")
    for name in names:
        schedule = listing.schedules.get(name)
        planned_at = schedule.latest_due(now) if schedule else now
        day = schedule.business_date(planned_at) if schedule else None
        runs.enqueue(repository, runs.Request(name, day, planned_at, "run_at_start"))


def _tend(repository: Repository, children: dict[int, BaseProcess]) -> None:
    for run_id, child in list(children.items()):
        if child.exitcode is not None:
            if child.exitcode:
                runs.fail_unclaimed(
                    repository, run_id, f"its process ended with status {child.exitcode} at its start"
                )
            children.pop(run_id).close()
    evict_dead_owners(repository)
    most = repository.settings.max_runs
    for run_id in runs.due(repository, most):
        if run_id not in children and len(children) < most:
            children[run_id] = start_run(repository.settings.workspace, run_id)


class _Timer:
    """APScheduler does not say which fire it is calling for, so we keep count ourselves."""

    def __init__(self, repository: Repository, name: str, schedule: Schedule, cron: Cron) -> None:
        self._repository, self._name, self._schedule, self._cron = repository, name, schedule, cron
        self.next_fire = cron.next_after(datetime.now(UTC))

    def queue_due_fires(self) -> None:
        while (planned := self.next_fire) and planned <= datetime.now(UTC):
            request = runs.Request(self._name, self._schedule.business_date(planned), planned, _SCHEDULER)
            try:
                runs.enqueue(self._repository, request, fire=planned.astimezone(UTC).isoformat())
            except (TminusError, Stopped) as error:
                log.error("cannot queue a fire", handler=self._name, date=request.business_date, reason=error)
                if self._repository.stop.wait(_RETRY_SECONDS):
                    return
            else:
                self.next_fire = self._cron.next_after(planned)
