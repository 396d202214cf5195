"""A process's way to the repository, and to the databases that its jobs write to."""

import threading
import uuid
from contextlib import ExitStack
from functools import cached_property
from typing import Self

from tminus.core.errors import UsageError, suggest
from tminus.core.settings import Settings
from tminus.store import schema
from tminus.store.database import Database
from tminus.store.lease import Lease
from tminus.store.log_store import LogBuffer
from tminus.store.spring_tables import SpringTables

DEFAULT = "default"


class Repository:
    def __init__(self, settings: Settings, stop: threading.Event | None = None) -> None:
        self.settings = settings
        self.stop = stop or threading.Event()  # once set, work ends at the next chunk boundary
        self.token = uuid.uuid4().hex
        self.spring = SpringTables(settings.table_prefix)
        self._databases: dict[str, Database] = {}
        self._checked: set[Database] = set()
        self._closing = ExitStack()

    @property
    def db(self) -> Database:
        return self.database(DEFAULT)

    def database(self, name: str) -> Database:
        """The named database, with tminus's tables in it."""
        database = self.unchecked_database(name)
        if database not in self._checked:
            schema.ensure(database, self.spring if database.name == DEFAULT else None)
            self._checked.add(database)
        return database

    def unchecked_database(self, name: str) -> Database:
        urls = {known: entry.url for known, entry in self.settings.databases.items()}
        urls[DEFAULT] = self.settings.database_url
        if name not in urls:
            raise UsageError(
                f"the database {name!r} is not set ({suggest(name, urls)}); "
                f"add [databases.{name}] to tminus.toml or set TMINUS_DATABASES__{name.upper()}__URL"
            )
        if urls[name] == urls[DEFAULT]:
            name = DEFAULT
        if name not in self._databases:
            self._databases[name] = Database(name, urls[name], self.settings, self.token, self.stop)
            self._closing.callback(self._databases[name].close)
        return self._databases[name]

    @cached_property
    def lease(self) -> Lease:
        """Taken on first use: a process that only reads needs none."""
        return self._closing.enter_context(Lease(self.db, self.token))

    @cached_property
    def logs(self) -> LogBuffer:
        return self._closing.enter_context(LogBuffer(self.db))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._closing.close()
