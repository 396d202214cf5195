"""What each kind of database must provide."""

from abc import ABC, abstractmethod
from collections.abc import Set
from contextlib import AbstractContextManager
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine

from tminus.core.settings import Settings

# With a limit on the pool, the steps of a wide Split would wait for each other's connections.
ENGINE: dict[str, Any] = {"hide_parameters": True, "max_overflow": -1}


class Backend(ABC):
    kind: ClassVar[str]
    now_ms: ClassVar[str]  # SQL for the database's clock, in milliseconds since 1970
    driver_error: ClassVar[type[Exception]]
    lanes: ClassVar[int] = 1  # how many connections fill one table the quickest
    engine: Engine

    def __init__(self, url: URL, settings: Settings, token: str) -> None:
        """Every connection is tagged with `token`, so that a successor can end it."""
        self.url = url
        self.settings = settings
        self.token = token

    @abstractmethod
    def allow_long_transactions(self, connection: Connection) -> None:
        """Lift the idle limit that keeps a frozen process from holding bookkeeping locks."""

    def commit(self, connection: Connection, another_follows: bool) -> None:
        connection.commit()

    @abstractmethod
    def session_id(self, connection: Connection) -> int:
        """The server's number for a connection."""

    @abstractmethod
    def end_connections(self, connection: Connection, token: str, only: Set[int] | None = None) -> None:
        """End every other connection that is tagged with `token`, or `only` those of these numbers."""

    @abstractmethod
    def ddl_lock(self, connection: Connection) -> AbstractContextManager[object]:
        """Lets one process at a time create tables."""

    @abstractmethod
    def is_outage(self, error: BaseException) -> bool:
        """Might the same work succeed in a while?"""

    @abstractmethod
    def is_wrong_setting(self, error: BaseException) -> bool:
        """A wrong password, a missing database, a missing privilege?"""

    @abstractmethod
    def is_bad_row(self, error: BaseException) -> bool:
        """Did the database refuse a row for what it holds?"""

    def message(self, error: BaseException) -> str:
        return " ".join(str(error).split())
