"""`tminus worker`: Celery brings the messages, and children do the work, as they do for the service."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from tminus.core.errors import Outage, Stopped, TminusError, UsageError, describe
from tminus.core.logs import log
from tminus.core.settings import Settings
from tminus.runners import broker
from tminus.runners.children import Children, look_at_sources, preload
from tminus.runners.cutting import Overseer
from tminus.runners.watching import Watch
from tminus.schedule.policy import DEFAULT_QUEUE
from tminus.store import runs
from tminus.store.eviction import evict_dead_owners, owner_of
from tminus.store.lease import WORKER
from tminus.store.repository import Repository
from tminus.store.shares import Shares

_HOLD_SECONDS = 0.2  # a busy worker holds a message this long, and then passes it on
_MOST_PASSES = 25  # by then its sender has sent it again
_LOOK_SECONDS, _TRY_SECONDS = 1, 5


def work(repository: Repository, queues: Sequence[str], slots: int) -> None:
    """Returns when `repository.stop` is set and every run has stopped."""
    app = broker.app_for(broker.url_of(repository.settings))
    if repository.is_in_memory:
        raise UsageError("a worker shares the service's database; set database_url")
    with suppress(Stopped):
        _Worker(repository, list(queues), slots).work(app)


class _Worker:
    def __init__(self, repository: Repository, queues: list[str], slots: int) -> None:
        self._repository, self._queues, self._slots = repository, queues, slots
        preload(repository.db.backend)
        self._watch, self._children = Watch(repository, publishes=False), Children()
        self._outage: str | None = None
        self._tried_at = 0.0
        self._overseer, self._room = Overseer(repository, self._children), threading.Condition()

    def work(self, app: Any) -> None:
        repository = self._repository
        self._has_news_of_the_broker()
        self._announce()
        threads = [
            threading.Thread(target=target, daemon=True)
            for target in (lambda: self._consume(app), self._look_after, self._look_at_sources)
        ]
        for thread in threads:
            thread.start()
        log.info("working", queues=" ".join(self._queues), slots=self._slots, database=repository.db.address)
        try:
            while not repository.stop.is_set() and threads[0].is_alive():
                self._children.wait(_LOOK_SECONDS / 2)
                with self._room:
                    self._children.reap()
                    self._room.notify()
            if not repository.stop.is_set():
                raise TminusError(self._outage or "the connection to the broker has failed for good")
        finally:
            repository.stop.set()
            with self._room:
                log.info("stopping", runs=self._children.count)
                self._children.stop(repository.settings.stop_seconds)

    def _announce(self) -> None:
        """It serves no queue while it cannot reach the broker."""
        queues = [] if self._outage else self._queues
        self._repository.lease.renew(WORKER, queues=queues, slots=self._slots, code=self._watch.listing.code)

    def _has_news_of_the_broker(self) -> bool:
        if time.monotonic() - self._tried_at < _TRY_SECONDS:
            return False
        before, self._outage, self._tried_at = self._outage, None, time.monotonic()
        try:
            with broker.connected(self._settings):
                pass
        except Outage as outage:
            self._outage = str(outage)
            if not before:
                log.error("this worker gets no work for now", reason=outage)
        return bool(before) != bool(self._outage)

    def _consume(self, app: Any) -> None:
        """A task only starts a child, so that no broker's time limit for an acknowledgement is reached."""
        logging.getLogger("celery").setLevel(logging.ERROR)

        @app.task(name=broker.RUN, bind=True, max_retries=None)  # type: ignore[untyped-decorator]
        def run(task: Any, run_id: int, attempt: int) -> None:
            def is_wanted() -> list[Any]:
                return self._repository.db.read(lambda c: runs.find(c, runs.is_untaken(run_id, attempt)))

            self._start(
                task,
                is_wanted,
                lambda rows: self._children.start(self._settings, self._watch.listing, rows[0], False),
            )

        @app.task(name=broker.HELP, bind=True, max_retries=None)  # type: ignore[untyped-decorator]
        def lend_a_hand(task: Any, code: str, step_id: int) -> None:
            if code != self._watch.listing.code:  # one date must not be loaded by two versions
                return
            has_room = Shares(self._repository, step_id).has_room
            self._start(
                task,
                has_room,
                lambda _: self._children.start_helper(self._settings, self._watch.listing, step_id),
            )

        queues = list(map(broker.queue_name, self._queues))
        quiet = dict.fromkeys(("without_gossip", "without_mingle", "without_heartbeat"), True)
        app.WorkController(pool="solo", concurrency=1, queues=queues, **quiet).start()

    @property
    def _settings(self) -> Settings:
        return self._repository.settings

    def _start(self, task: Any, is_wanted: Callable[[], Any], start: Callable[[Any], None]) -> None:
        with suppress(TminusError, Stopped):  # its sender sends it again
            if not (found := is_wanted()):
                return
            with self._room:
                has_room = self._room.wait_for(lambda: self._children.count < self._slots, _HOLD_SECONDS)
                if has_room and not self._repository.stop.is_set():
                    start(found)
                    self._children.wake()
                    return
            if task.request.retries < _MOST_PASSES:
                raise task.retry(countdown=0)

    def _look_after(self) -> None:
        repository = self._repository
        while not repository.stop.wait(_LOOK_SECONDS):
            try:
                has_new_plugins, has_news = self._watch.look(), self._has_news_of_the_broker()
                if has_new_plugins or has_news or not owner_of(repository, repository.token):
                    self._announce()
                evict_dead_owners(repository)  # only on this machine is a child's death seen at once
                self._overseer.look(self._watch.listing.runnable)
            except (TminusError, OSError, Stopped) as error:
                log.error("cannot look after the runs", reason=describe(error))

    def _look_at_sources(self) -> None:
        """The service may not be let in where a named queue's workers are."""
        named = [queue for queue in self._queues if queue != DEFAULT_QUEUE]
        while named and not self._repository.stop.is_set():
            look_at_sources(self._settings, self._repository.stop, named)
            self._repository.stop.wait(self._settings.recheck_seconds)
