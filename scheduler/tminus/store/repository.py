"""A process's way to the repository, and to the databases that its jobs write to."""

import os
import threading
import uuid
from contextlib import ExitStack
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Self

from msgspec.structs import replace

from tminus.core.errors import UsageError, suggest
from tminus.core.settings import ANY_NAME, IN_MEMORY, Settings
from tminus.store import schema
from tminus.store.database import Database
from tminus.store.lease import Lease
from tminus.store.log_store import LogBuffer
from tminus.store.spring_tables import spring_tables

DEFAULT = "default"


class Repository:
    def __init__(self, settings: Settings, stop: threading.Event | None = None, token: str = "") -> None:
        """With the `token` of another process, it works under that one's lease."""
        self._closing = ExitStack()
        self._lock = threading.RLock()
        self._is_borrowed = bool(token)
        self.is_in_memory = settings.database_url in IN_MEMORY
        self.settings = self._in_memory(settings) if self.is_in_memory else settings
        self.stop = stop or threading.Event()  # once set, work ends at the next chunk boundary
        self.token = token or uuid.uuid4().hex
        self.spring = spring_tables(settings.table_prefix)
        self._databases: dict[str, Database] = {}
        self._checked: set[Database] = set()

    def _in_memory(self, settings: Settings) -> Settings:
        """A file that lasts as long as we do: SQLite's own memory databases cannot serve several writers."""
        memory = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
        database, state = (
            self._closing.enter_context(TemporaryDirectory(prefix="tminus-", dir=place))
            for place in (memory, None)
        )
        return replace(settings, database_url=f"sqlite:///{database}/tminus.db", state_dir=state)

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
        if name not in urls and ANY_NAME in urls:
            name = ANY_NAME
        if name not in urls:
            raise UsageError(
                f"the database {name!r} is not set ({suggest(name, urls)}); "
                f"add [databases.{name}] to tminus.toml or set TMINUS_DATABASES__{name.upper()}__URL"
            )
        if urls[name] == urls[DEFAULT]:
            name = DEFAULT
        with self._lock:
            if name not in self._databases:
                self._databases[name] = Database(name, urls[name], self.settings, self.token, self.stop)
                self._closing.callback(self._databases[name].close)
        return self._databases[name]

    @cached_property
    def lease(self) -> Lease:
        """Taken on first use: a process that only reads needs none."""
        lease = Lease(self.db, self.token)
        return lease if self._is_borrowed else self._closing.enter_context(lease)

    @cached_property
    def logs(self) -> LogBuffer:
        return self._closing.enter_context(LogBuffer(self.db))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._closing.close()
