"""`tminus serve`: APScheduler keeps the time, the run table is the record, and children do the work."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from sqlalchemy import Connection, update

from tminus.core.errors import LeaseLost, Stopped, TminusError, UsageError, describe, suggest
from tminus.core.logs import log
from tminus.core.settings import MessagingSettings
from tminus.core.status import State
from tminus.messaging import alerts
from tminus.runners import broker
from tminus.runners.children import Attempt, Children, look_at_sources, preload
from tminus.runners.cutting import Overseer
from tminus.runners.remote import Remote
from tminus.runners.watching import Watch
from tminus.schedule import queue
from tminus.schedule.dispatch import Dispatcher
from tminus.schedule.policy import DEFAULT_QUEUE, Schedule
from tminus.schedule.tick import has_work, tick
from tminus.schedule.timing import Timing
from tminus.store import retention, runs
from tminus.store.eviction import evict_dead_owners
from tminus.store.lease import SERVICE
from tminus.store.repository import Repository
from tminus.store.tables import run
from tminus.web.server import Console
lazy from tminus.messaging import exchange
lazy from tminus.xxljob.calls import kill_the_unwanted

_TICK_SECONDS = 0.5  # for what others have queued; a fire or a child's end wakes the loop at once
_RETRY_SECONDS = 2
_LOCK_SECONDS = 10
_HEALTHY_SECONDS = 60


def serve(repository: Repository) -> None:
    """Returns when `repository.stop` is set and every run has stopped."""
    if repository.is_in_memory:
        raise UsageError("the service must remember what it has run; set database_url to a file or a server")
    alerts.check_urls(repository.settings.alerts)
    if repository.settings.messaging != MessagingSettings():
        broker.url_of(repository.settings)
    with suppress(Stopped):
        _Service(repository).serve()


class _Service:
    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._remote = Remote(repository) if repository.settings.broker_url else None
        preload(repository.db.backend)
        self._watch, self._children = Watch(repository), Children()
        self._announce()
        self._dispatcher = Dispatcher(repository.settings, repository.token)
        self._clock = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
        self._alarms: dict[Timing, Any] = {}
        self._died: dict[Attempt, int] = {}
        self._has_passed, self._evicted_at, self._healthy_at = False, 0.0, 0.0

    def serve(self) -> None:
        repository, listing = self._repository, self._watch.listing
        settings = repository.settings
        if not listing.schedules and not listing.problems and not settings.path("jobs").is_dir():
            raise UsageError(f"{settings.workspace} has no handlers; make a workspace with tminus init DIR")
        self._queue_runs_at_start()
        self._watch.publish(listing)
        self._set_alarms()
        self._start_chores()
        names = {"workspace": settings.workspace, "database": repository.db.address}
        log.info("serving", handlers=len(listing.schedules), **names)
        if not settings.alerts.targets:
            log.warning("nobody is told of a failure, as no alert URL is set; see [alerts] in tminus.toml")
        console = Console(repository, lambda: self._watch.listing, self._is_healthy)
        try:
            while not repository.stop.is_set():
                try:
                    self._pass()
                except (TminusError, OSError) as error:
                    log.error("cannot tend the queue", reason=describe(error))
                    repository.stop.wait(_RETRY_SECONDS)
                self._children.wait(_TICK_SECONDS)
        finally:
            repository.stop.set()
            log.info("stopping", runs=len(self._children.attempts))
            self._children.stop(repository.settings.stop_seconds)
            self._clock.shutdown()
            console.close()

    def _announce(self) -> None:
        self._repository.lease.renew(SERVICE, code=self._watch.listing.code)

    def _pass(self) -> None:
        repository, listing = self._repository, self._watch.listing
        self._died |= {attempt: status for attempt, status in self._children.reap().items() if status}
        if self._died or time.monotonic() - self._evicted_at > 1:
            evict_dead_owners(repository)
            self._evicted_at = time.monotonic()
        self._dispatcher.settings, self._dispatcher.schedules = repository.settings, listing.runnable
        has_failed = not self._has_passed  # it may then have claimed runs and not started them
        self._has_passed = False
        now = datetime.now(UTC)
        if self._died or has_failed or repository.db.read(lambda c: has_work(c, repository.token, now)):
            try:
                claimed = runs.in_turn(repository, self._tick, lock_seconds=_LOCK_SECONDS)
            except LeaseLost:
                log.warning("this service was taken for dead, and joins again")
                self._announce()
                return
            self._died.clear()
            if self._remote and claimed:
                self._clock.modify_job("send", next_run_time=now)
            for row in () if self._remote else claimed:
                self._children.start(repository.settings, listing, row, self._dispatcher.is_rush)
        self._has_passed, self._healthy_at = True, time.monotonic()

    def _tick(self, connection: Connection) -> list[Any]:
        self._repository.lease.confirm(connection)
        for (run_id, attempt), status in self._died.items():
            untaken = update(run).filter_by(id=run_id, attempts=attempt, owner=self._repository.token)
            message = f"its process ended with status {status} at its start"
            connection.execute(
                untaken.filter_by(state=State.RUNNING).values(state=State.INTERRUPTED, message=message)
            )
        return tick(connection, self._dispatcher, datetime.now(UTC))

    def _start_chores(self) -> None:
        repository, overseer = self._repository, Overseer(self._repository, self._children)
        self._healthy_at = time.monotonic()
        for seconds, chore in (
            (1, lambda: overseer.look(self._watch.listing.runnable)),
            (1, lambda: alerts.deliver(repository)),
            (1, self._pass_kills_on),
            (1.5, self._follow_the_plugins),
            (repository.settings.alerts.heartbeat_seconds, self._beat),
            (repository.settings.recheck_seconds, self._look_at_sources),
            (3600, self._watch.look_at_calendars),
            (6 * 3600, lambda: retention.purge(repository, datetime.now(UTC))),
        ):
            self._clock.add_job(
                _guarded, "interval", [chore], seconds=seconds, next_run_time=datetime.now(UTC)
            )
        if remote := self._remote:
            exchange.start(repository, lambda: self._watch.listing)
            for name, seconds, work in (("send", 1, remote.send), ("watch", 2, remote.watch)):
                self._clock.add_job(
                    self._with_schedules, "interval", [work], id=name, seconds=seconds, max_instances=2
                )
        self._clock.start()

    def _with_schedules(self, work: Callable[[Mapping[str, Schedule]], None]) -> None:
        _guarded(lambda: work(self._watch.listing.runnable))

    def _pass_kills_on(self) -> None:
        if self._repository.settings.xxl_job.access_token:
            kill_the_unwanted(self._repository)

    def _look_at_sources(self) -> None:
        """A named queue's workers look at those of its handlers."""
        look_at_sources(
            self._repository.settings, self._repository.stop, [DEFAULT_QUEUE] if self._remote else None
        )

    def _follow_the_plugins(self) -> None:
        if self._watch.look():
            self._announce()
            self._set_alarms()
            self._children.wake()

    def _set_alarms(self) -> None:
        """They only wake the loop, which learns from the repository what is due."""
        wanted = {
            Timing(each.cron, each.every, each.zone, calendar=each.calendar)
            for each in self._watch.listing.schedules.values()
            if not each.is_manual
        }
        for timing in self._alarms.keys() - wanted:
            with suppress(KeyError):  # it has had its last fire
                self._alarms.pop(timing).remove()
        for timing in wanted - self._alarms.keys():
            self._alarms[timing] = self._clock.add_job(self._children.wake, _Ticks(timing))

    def _beat(self) -> None:
        """Only while the loop does its work: silence is how the outside learns of trouble."""
        url = self._repository.settings.alerts.heartbeat_url
        if url and self._is_healthy():
            alerts.beat(url)

    def _is_healthy(self) -> bool:
        return time.monotonic() - self._healthy_at < _HEALTHY_SECONDS

    def _queue_runs_at_start(self) -> None:
        """Each as `tminus run NAME` would have it."""
        listing, now = self._watch.listing, datetime.now(UTC)
        names, known = self._repository.settings.names_to_run_at_start, listing.runnable
        for name in (name for name in names if name not in known and not listing.problems):
            raise UsageError(
                f"run_at_start names {name!r}, which is no handler or job; {suggest(name, known)}"
            )
        for name in (name for name in names if name in known):
            schedule = known[name]
            planned_at = schedule.latest_due(now)
            day = schedule.business_date(planned_at) if name in listing.schedules else None
            requests = [
                schedule.request(name, day, planned_at, "run_at_start", each) for each in schedule.members
            ]
            queue.enqueue(self._repository, requests, schedule, now)


class _Ticks(BaseTrigger):  # type: ignore[misc]
    def __init__(self, timing: Timing) -> None:
        self._timing = timing

    def get_next_fire_time(self, _previous: datetime | None, now: datetime) -> datetime | None:
        return self._timing.next_tick(now)


def _guarded(chore: Callable[[], object]) -> None:
    try:
        chore()
    except Stopped:
        pass
    except (TminusError, OSError) as error:
        log.error("a chore of the service failed, and comes again", reason=describe(error))
