"""Follows a call until it has ended: its log, and whether its executor is still at it."""

import time
from contextlib import suppress
from typing import Any

from sqlalchemy import update

from tminus.core.errors import Outage
from tminus.core.logs import log
from tminus.store.moving_tables import call
from tminus.store.repository import Repository
from tminus.xxljob import calls
from tminus.xxljob.client import ask, says_yes

_MOST_LINES = 10_000
_LONGEST_LINE = 5000


class Following:
    def __init__(self, repository: Repository, row: Any) -> None:
        self._repository, self._row, self._next_line = repository, row, row.next_line
        self._busy_at = time.monotonic()

    def look(self) -> None:
        """The registry is not asked: it is also silent while no service listens."""
        row, settings = self._row, self._repository.settings
        is_idle = says_yes(settings, row.address, "idleBeat", jobId=row.job_id)
        if is_idle is False:
            self._busy_at = time.monotonic()
        if is_idle is not None:
            with suppress(Outage):
                self._copy_log()
        if time.monotonic() - self._busy_at > settings.xxl_job.dead_seconds:
            why = "has vanished" if is_idle is None else "is idle, and has never called back"
            message = f"it {why}; the job may or may not have done its work"
            self._repository.db.write(
                lambda connection: calls.end(connection, row.id, calls.UNKNOWN, message)
            )

    def finish_log(self) -> None:
        try:
            self._copy_log()
        except Outage as outage:
            log.warning("the executor may have more of its log", reason=outage)
        if self._next_line > _MOST_LINES:
            log.warning("the rest of the log is only at the executor", executor=self._row.address)

    def _copy_log(self) -> None:
        row, settings = self._row, self._repository.settings
        while self._next_line <= _MOST_LINES:
            reply = ask(
                settings,
                row.address,
                "log",
                logDateTim=row.sent_ms,  # the protocol spells it so
                logId=row.id,
                fromLineNum=self._next_line,
            )
            found = reply.data or reply.content
            last = found.get("toLineNum") if isinstance(found, dict) else None
            if not (isinstance(last, int) and last >= self._next_line and found.get("logContent")):
                return
            for line in str(found["logContent"]).splitlines()[: _MOST_LINES + 1 - self._next_line]:
                log.debug(line[:_LONGEST_LINE], **({"shard": row.shard_index} if row.shard_total > 1 else {}))
            self._next_line = min(last, _MOST_LINES) + 1
            self._repository.db.write(
                lambda c: c.execute(update(call).filter_by(id=row.id).values(next_line=self._next_line))
            )
