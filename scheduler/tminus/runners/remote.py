"""The service's end of the workers: it sends each claimed run until a worker has taken it."""

import threading
import time
from collections.abc import Mapping
from datetime import UTC, datetime

from tminus.core.errors import Outage
from tminus.core.logs import log
from tminus.core.status import State
from tminus.runners import broker
from tminus.runners.children import Attempt
from tminus.schedule import alerts, workers
from tminus.schedule.policy import Schedule
from tminus.store import runs
from tminus.store.repository import Repository
from tminus.store.tables import run

_AGAIN_SECONDS = 5
_TOPIC = "workers"


class Remote:
    def __init__(self, repository: Repository) -> None:
        broker.url_of(repository.settings)
        self._repository, self._lock = repository, threading.Lock()
        self._sent_at: dict[Attempt, float] = {}
        self._outage: str | None = None
        self._first_seen: dict[str, float] = {}
        self._told: dict[str, str] | None = None

    def send(self, schedules: Mapping[str, Schedule]) -> None:
        """The broker may lose a message, and one that comes twice does no harm."""
        repository = self._repository
        untaken = (run.c.state == State.RUNNING) & (run.c.owner == repository.token)
        with self._lock:
            rows = repository.db.read(lambda connection: runs.find(connection, untaken))
            self._sent_at = {
                (row.id, row.attempts): self._sent_at.get((row.id, row.attempts), 0) for row in rows
            }
            try:
                for row in rows:
                    if time.monotonic() - self._sent_at[attempt := (row.id, row.attempts)] > _AGAIN_SECONDS:
                        queue = schedules.get(row.name, Schedule()).queue
                        broker.send(repository.settings, broker.RUN, queue, *attempt)
                        self._sent_at[attempt] = time.monotonic()
                self._outage = None
            except Outage as outage:
                if not self._outage:
                    log.error("runs wait for the broker", reason=outage)
                self._outage = str(outage)

    def watch(self, schedules: Mapping[str, Schedule]) -> None:
        """A restart or a deployment passes without an alert."""
        found = workers.troubles(self._repository.db.read(workers.listed), schedules)
        found |= {self._outage: "runs wait for the broker"} if self._outage else {}
        now, patience = time.monotonic(), 2 * self._repository.settings.lease_seconds
        self._first_seen = {cause: self._first_seen.get(cause, now) for cause in found}
        lasting = {cause: title for cause, title in found.items() if now - self._first_seen[cause] > patience}
        if lasting != self._told and (lasting or not found):
            fine = "the workers are in order"
            runs.in_turn(
                self._repository, lambda c: alerts.keep_watch(c, _TOPIC, lasting, fine, datetime.now(UTC))
            )
            self._told = lasting
