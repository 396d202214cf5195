"""Keeps the runs that use a source at once within its `max_runs`, across all machines."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, delete, insert, select

from tminus.core.errors import NotYet, Stopped, TminusError
from tminus.core.logs import log
from tminus.store.eviction import evict_dead_owners
from tminus.store.repository import Repository
from tminus.store.runs import in_turn
from tminus.store.tables import owner, seat

_PATIENCE_SECONDS = 120
_LOOK_SECONDS = 0.2


@contextmanager
def seat_at(repository: Repository, source: str, check: Callable[[], None]) -> Iterator[None]:
    """Waits for one. `check` raises if the wait should end."""
    limit, mine = repository.settings.source(source).max_runs, {"source": source, "owner": repository.token}

    def holders(connection: Connection) -> list[str]:
        return list(connection.scalars(select(seat.c.owner).filter_by(source=source)))

    def sit_down(connection: Connection) -> bool:
        connection.execute(delete(seat).where(seat.c.owner.not_in(select(owner.c.token))))
        if lease.token in (seated := holders(connection)):
            return True
        return len(seated) < (limit or 0) and bool(connection.execute(insert(seat), mine))

    if limit is None or repository.token in repository.db.read(holders):
        yield
        return
    lease, began, is_told = repository.lease, time.monotonic(), False
    while not in_turn(repository, sit_down):
        if time.monotonic() - began > _PATIENCE_SECONDS:
            raise NotYet(f"the source {source!r} is in use by as many runs as its max_runs allows ({limit})")
        if not is_told:
            log.info("waiting for a turn at the source", source=source, max_runs=limit)
            is_told = True
        repository.stop.wait(_LOOK_SECONDS)
        check()
        evict_dead_owners(repository)
    try:
        yield
    finally:
        with suppress(TminusError, Stopped):  # it then goes with the lease
            repository.db.write(lambda c: c.execute(delete(seat).filter_by(**mine)), outage_seconds=0)
