"""Decides which queued runs start now, within the limits and the handlers' block strategies."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from math import inf
from typing import Any

from sqlalchemy import ColumnElement, Connection, select

from tminus.core.settings import Settings
from tminus.core.status import State
from tminus.schedule import alerts, endings, workers
from tminus.schedule.holds import reason_to_hold
from tminus.schedule.policy import Schedule
from tminus.store import duties, runs
from tminus.store.duties import Outcome, same_duty
from tminus.store.runs import SCHEDULER, request_of
from tminus.store.tables import duty, handler, run, seat

_PAGE = 20
_PLAIN = Schedule()
_MOST_LOOKS = 500  # in one transaction, which holds up every ending
_RUSH = 20  # runs that are due and find no room
_HELD_LOOK = timedelta(minutes=10)
_IS_PAUSED = (run.c.requested_by == SCHEDULER) & run.c.name.in_(
    select(handler.c.name).where(handler.c.pause.is_not(None))
)
_QUEUE = select(run).where(~_IS_PAUSED).order_by(run.c.not_before, run.c.id).limit(_PAGE)
_BEHIND_A_RUSH = select(run.c.id).where(~_IS_PAUSED, run.c.state == State.QUEUED).offset(_RUSH).limit(1)


class Dispatcher:
    def __init__(self, settings: Settings, token: str) -> None:
        self.schedules: Mapping[str, Schedule] = {}  # of what this service can run
        self.settings, self._token = settings, token
        self.is_rush = False
        self._slots: Counter[str] | None = None  # by queue, where workers do the work
        # Learnt by watching. It only saves processes from waiting: `seats` is what keeps the limit.
        self._sources: dict[str, set[str]] = defaultdict(set)

    def claim(self, connection: Connection, now: datetime) -> list[Any]:
        """Returns the runs that this service owns, and must hand to a process."""
        running = runs.find(connection, run.c.state == State.RUNNING)
        self._learn_sources(connection)
        self._slots = workers.slots_by_queue(connection) if self.settings.broker_url else None
        for row in list(running):
            self._block(connection, row, now)
        self.is_rush = bool(connection.scalar(_BEHIND_A_RUSH.where(run.c.not_before <= now)))
        passed_over: list[ColumnElement[bool]] = []
        page: list[Any] = []
        for _ in range(_MOST_LOOKS):
            if self._slots is None and sum(row.is_served for row in running) >= self.settings.max_runs:
                break
            page = page or list(connection.execute(_QUEUE.where(run.c.not_before <= now, *passed_over)))
            if not page:
                break
            row, *page = page
            if obstacle := self._obstacle(row, running):
                passed_over.append(~obstacle[0])
                page = [
                    other
                    for other in page
                    if other.name != row.name or obstacle[1] not in (None, other.member)
                ]
            elif self._is_due(connection, row, now):
                running.append(started := self._start(connection, row, now))
                if self._block(connection, started, now):
                    page = []
        return [row for row in running if row.owner == self._token]

    def _obstacle(self, row: Any, running: list[Any]) -> tuple[ColumnElement[bool], str | None] | None:
        """The runs that cannot start for the same reason, and their member if they have one alike."""
        same_name = run.c.name == row.name
        users = Counter(source for other in running for source in self._sources.get(other.name, ()))
        is_gone = (
            row.name not in self.schedules or self.schedules[row.name].is_a_job > request_of(row).is_a_job
        )
        if (
            is_gone
            or self._lacks_a_worker(row, running)
            or any(
                users[source] >= self._limits.get(source, inf) for source in self._sources.get(row.name, ())
            )
        ):
            return same_name, None
        for other in (other for other in running if (other.name, other.member) == (row.name, row.member)):
            if other.is_served:
                return same_name & (run.c.member == row.member), row.member
            if other.business_date == row.business_date:  # a backfill by hand holds up no other date
                same_date = run.c.business_date.is_not_distinct_from(row.business_date)
                return same_name & (run.c.member == row.member) & same_date, row.member
        return None

    def _lacks_a_worker(self, row: Any, running: list[Any]) -> bool:
        """It stays in our queue, where it has no timeout and holds up no other queue."""
        if self._slots is None:
            return False
        queue, served = self.schedules[row.name].queue, (other.name for other in running if other.is_served)
        return sum(self.schedules.get(name, _PLAIN).queue == queue for name in served) >= self._slots[queue]

    def _is_due(self, connection: Connection, row: Any, now: datetime) -> bool:
        """If not, it leaves the front of the queue."""
        schedule = self.schedules[row.name]
        owed = connection.execute(select(duty).where(same_duty(duty, row))).first()
        if row.is_once and owed and owed.outcome in (Outcome.DONE, Outcome.ABANDONED):
            runs.close(
                connection, run.c.id == row.id, State.REFUSED, f"it is already {owed.outcome.lower()}", now
            )
            return False
        if reason := reason_to_hold(connection, request_of(row), schedule):
            patience = row.give_up_at or schedule.give_up_by(now)
            held = {"state": State.HELD, "message": reason, "give_up_at": patience}
            runs.change(connection, row.id, not_before=now + _HELD_LOOK, **held)
            if now >= patience and not (owed and (owed.due_by or owed.is_late)):
                alerts.held_too_long(connection, row, reason, now)
            return False
        is_coverable = schedule.block == "cover" and self._is_droppable(row)
        if is_coverable and (later := self._rivals(connection, row, now)):
            endings.cancel(connection, row, State.SKIPPED, f"covered by run {later[-1].id}", now)
            return False
        return True

    def _start(self, connection: Connection, row: Any, now: datetime) -> Any:
        timeout = self.schedules[row.name].timeout
        runs.change(
            connection,
            row.id,
            state=State.RUNNING,
            owner=self._token,
            attempts=row.attempts + 1,
            is_served=True,
            give_up_at=None if row.state == State.HELD else row.give_up_at,
            not_before=None,
            started_at=now,
            ended_at=None,
            timeout_at=now + timedelta(seconds=timeout) if timeout else None,
        )
        return runs.find(connection, run.c.id == row.id)[0]

    def _block(self, connection: Connection, running: Any, now: datetime) -> bool:
        """Apply the handler's strategy to what has come while this runs. Returns whether anything has."""
        strategy = self.schedules.get(running.name, _PLAIN).block
        if strategy == "serial" or running.cut_state:
            return False
        later = self._rivals(connection, running, now)
        if strategy == "discard":
            for row in filter(self._is_droppable, later):
                endings.cancel(
                    connection, row, State.SKIPPED, f"discarded, as run {running.id} was under way", now
                )
        elif later and running.is_served:
            reason = f"covered by run {later[-1].id}"
            runs.change(connection, running.id, cut_state=State.KILLED, cut_reason=reason)
        return bool(later)

    def _rivals(self, connection: Connection, row: Any, now: datetime) -> list[Any]:
        """Later runs that ask for the same, on the same business date."""
        same = select(run).filter_by(
            name=row.name, business_date=row.business_date, member=row.member, attempts=0
        )
        found = connection.execute(
            same.where(run.c.id > row.id, run.c.not_before <= now, ~_IS_PAUSED).order_by(run.c.id)
        )
        asked = request_of(row)
        return [
            other
            for other in found
            if (other.request["parameters"], other.request["reload"], asked.reload)
            == (asked.parameters, False, False)
        ]

    @staticmethod
    def _is_droppable(row: Any) -> bool:
        """A date's one fire stays: the run that would take its place may come to nothing."""
        return bool(row.requested_by != SCHEDULER or duties.is_by_time(row.slot))

    @property
    def _limits(self) -> dict[str, int]:
        return {name: each.max_runs for name, each in self.settings.sources.items() if each.max_runs}

    def _learn_sources(self, connection: Connection) -> None:
        if self._limits:
            seated = select(run.c.name, seat.c.source).where(
                run.c.owner == seat.c.owner, run.c.state == State.RUNNING
            )
            for name, source in connection.execute(seated.where(seat.c.source.in_(self._limits))):
                self._sources[name].add(source)
