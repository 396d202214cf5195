"""Keeps the service up with the workspace: its plugins, and the settings that can change while it runs."""

import time
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import log
from tminus.core.settings import load_settings
from tminus.runners.children import list_plugins
from tminus.runners.listing import Listing
from tminus.schedule import alerts, roster
from tminus.schedule.outlook import calendar_troubles
from tminus.store import runs
from tminus.store.repository import Repository
from tminus.workspace.places import fingerprint

_AGAIN_SECONDS = 30
_FIXED_AT_START = ("database_url", "table_prefix", "state_dir", "lease_seconds", "broker_url")


class Watch:
    def __init__(self, repository: Repository, publishes: bool = True) -> None:
        """A worker's view of the plugins is its own."""
        self._publishes = publishes
        self._repository, self._folder = repository, Path(repository.settings.workspace)
        self._seen = self._listed = fingerprint(self._folder)
        self.listing = self._list()

    def look(self) -> bool:
        """Returns whether anything has changed. A deployment that is still under way is left to finish."""
        seen, self._seen = self._seen, fingerprint(self._folder)
        # The fault may lie in a module that we do not watch, or may pass.
        is_due = self.listing.problems and time.monotonic() - self._listed_at > _AGAIN_SECONDS
        if self._seen != seen or (seen == self._listed and not is_due):
            return False
        listing = self._list()
        listing.problems += self._read_settings()
        if seen == self._listed and listing == self.listing:
            return False
        self.publish(listing)
        self._listed = seen
        log.info("plugins loaded again", handlers=len(listing.schedules))
        return True

    def publish(self, listing: Listing) -> None:
        def write(connection: Connection) -> None:
            now = datetime.now(UTC)
            roster.sync(connection, listing.schedules, not listing.problems, now)
            problems = {
                f"{problem}. No date is lost meanwhile; to test a fix: tminus check": "a plugin is broken"
                for problem in listing.problems
            }
            alerts.keep_watch(connection, alerts.PLUGINS, problems, "the plugins work again", now)

        for problem in listing.problems:
            log.error("a plugin cannot be used", problem=problem)
        if self._publishes:
            runs.in_turn(self._repository, write)
        self.listing = listing
        if self._publishes:
            self.look_at_calendars()

    def look_at_calendars(self) -> None:
        now, listing = datetime.now(UTC), self.listing
        troubles = calendar_troubles(listing.schedules, now)
        if troubles or not listing.problems:
            fine = "the calendars have their data"
            runs.in_turn(
                self._repository, lambda c: alerts.keep_watch(c, alerts.CALENDARS, troubles, fine, now)
            )

    def _list(self) -> Listing:
        self._listed_at = time.monotonic()
        try:
            return list_plugins(str(self._folder))
        except TminusError as error:
            return Listing(problems=[str(error)])

    def _read_settings(self) -> list[str]:
        fixed = {name: getattr(self._repository.settings, name) for name in _FIXED_AT_START}
        try:
            self._repository.settings = replace(load_settings(self._folder), **fixed)
        except (UsageError, OSError) as error:
            return [f"{error} (the earlier settings hold)"]
        return []
