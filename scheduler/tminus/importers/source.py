"""The database of the old system, which is only read."""

from collections.abc import Sequence
from typing import Any, Self

from msgspec.structs import replace
from sqlalchemy import column, inspect, literal_column, select, table

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.store.database import Database
from tminus.store.repository import Repository


class Source:
    def __init__(self, repository: Repository, url: str) -> None:
        settings = replace(repository.settings, database_url=url)  # which also learns to mask its password
        if url.startswith("sqlite") and not settings.path(url.partition(":///")[2]).is_file():
            raise UsageError(f"{url} names no file")
        self._database = Database("to import from", url, settings, repository.token, repository.stop)
        self.address = self._database.address

    def __enter__(self) -> Self:
        self.tables = {
            name.lower(): name for name in self._database.read(lambda c: inspect(c).get_table_names())
        }
        return self

    def __exit__(self, *_error: object) -> None:
        self._database.close()

    def rows(self, name: str, key: str | None = None, among: Sequence[object] = ()) -> list[Json]:
        """With the columns' names in lower case. With a `key`, those rows whose key is `among` these."""
        query: Any = select(literal_column("*")).select_from(table(self.tables[name.lower()]))
        query = query.where(column(key).in_(among)) if key else query
        found = self._database.read(lambda connection: connection.execute(query).mappings().all())
        return [{name.lower(): value for name, value in row.items()} for row in found]
