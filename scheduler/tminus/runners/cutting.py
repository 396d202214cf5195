"""Ends runs by force: for a timeout, a kill, or a later run that covers one."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, select, update

from tminus.core.errors import TminusError
from tminus.core.logs import log, recording
from tminus.core.status import State
from tminus.runners.children import Attempt, Children
from tminus.schedule.endings import conclude_interrupted
from tminus.schedule.policy import Schedule
from tminus.store import runs
from tminus.store.eviction import evict_by_force, is_here, kill_if_here, owner_of
from tminus.store.lease import SERVICE
from tminus.store.repository import Repository
from tminus.store.tables import run

_RUNNING = select(run).where(run.c.state == State.RUNNING)
_GRACE_SECONDS = 10


def cut(
    repository: Repository, row: Any, state: State, reason: str, schedules: Mapping[str, Schedule]
) -> None:
    """On this host its process is killed. On another it is fenced out, and the service there kills it."""
    this_attempt = update(run).filter_by(id=row.id, attempts=row.attempts)
    marked = this_attempt.where(run.c.state.in_((State.RUNNING, State.INTERRUPTED)))

    def mark(connection: Connection) -> bool:
        return bool(connection.execute(marked.values(cut_state=state, cut_reason=reason)).rowcount)

    holder = owner_of(repository, row.owner)
    is_its_own = holder and holder.role != SERVICE  # else no process has taken it over yet
    try:
        if not runs.in_turn(repository, mark, lock_seconds=1):
            return  # it has ended by itself, and its process may be at other work
    except TminusError:  # on SQLite it may hold the write lock itself
        if is_its_own:
            kill_if_here(repository.db, holder, with_its_group=row.is_served)
        runs.in_turn(repository, mark)
    if is_its_own:
        kill_if_here(repository.db, holder, with_its_group=row.is_served)
        evict_by_force(repository, row.owner, reason)

    with recording(repository.logs.add):
        log.warning(reason, handler=row.name, date=row.business_date, run=row.id)

    def conclude(connection: Connection) -> None:
        untaken = update(run).filter_by(
            id=row.id, owner=row.owner, attempts=row.attempts, state=State.RUNNING
        )
        connection.execute(untaken.values(state=State.INTERRUPTED))
        conclude_interrupted(connection, schedules, datetime.now(UTC))

    runs.in_turn(repository, conclude)


class Overseer:
    """It reads what to end from the database, so it also sees to the children of a service that died."""

    def __init__(self, repository: Repository, children: Children) -> None:
        self._repository, self._children = repository, children
        self._needless_since: dict[Attempt, float] = {}

    def look(self, schedules: Mapping[str, Schedule]) -> None:
        attempts, now = self._children.attempts, datetime.now(UTC)
        running = self._repository.db.read(lambda connection: connection.execute(_RUNNING).all())
        for row in running:
            if row.cut_state:
                self._cut(row, State(row.cut_state), row.cut_reason, schedules)
            elif row.timeout_at and row.timeout_at <= now:
                seconds = (row.timeout_at - row.started_at).total_seconds()
                self._cut(row, State.FAILED, f"timed out after {seconds:g} s", schedules)
        needless = set(attempts) - {(row.id, row.attempts) for row in running}
        self._needless_since = {each: self._needless_since.get(each, time.monotonic()) for each in needless}
        for attempt, since in self._needless_since.items():
            if time.monotonic() - since > _GRACE_SECONDS:  # it was replaced, or killed from another host
                self._children.kill(attempt)

    def _cut(self, row: Any, state: State, reason: str, schedules: Mapping[str, Schedule]) -> None:
        holder = owner_of(self._repository, row.owner)
        is_overdue = row.timeout_at and (datetime.now(UTC) - row.timeout_at).total_seconds() > _GRACE_SECONDS
        if not holder or is_here(holder) or is_overdue:  # else its own host's service goes first
            cut(self._repository, row, state, reason, schedules)
            self._children.wake()
