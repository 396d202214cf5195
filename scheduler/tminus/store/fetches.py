"""The record of which files each execution fetched, and where they are kept."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from tminus.core.accounting import Json
from tminus.core.status import Purpose, Status
from tminus.store.repository import Repository
from tminus.store.tables import execution, fetched_file, instance


@dataclass(frozen=True)
class Fetched:
    name: str
    size: int
    stamp: str | None  # size and time at the source
    sha256: str | None = None  # None until the file is whole
    path: str | None = None
    by_hand: bool = False
    faulty: bool = False


class FetchRecord:
    """One Fetch's files for one instance. Without an execution (in a dry run) it only reads."""

    def __init__(
        self,
        repository: Repository,
        job_name: str,
        job_key: str,
        execution_id: int | None,
        source: str,
        pattern: str,
    ) -> None:
        self._repository = repository
        self._execution_id = execution_id
        self.watch: dict[str, Any] | None = None  # what it takes to look at the source again
        self._fetch = {"source": source, "pattern": pattern[:1000]}
        spring = repository.spring.execution.c
        self._executions = (
            select(execution.c.job_execution_id)
            .join(instance, instance.c.job_instance_id == execution.c.job_instance_id)
            .join(repository.spring.execution, spring.job_execution_id == execution.c.job_execution_id)
            .where(instance.c.job_name == job_name, instance.c.job_key == job_key)
        )
        # The files of a reload are the instance's only once it has completed.
        self._counts = (execution.c.purpose != Purpose.RELOAD) | (spring.status == Status.COMPLETED)

    def earlier(self) -> list[Fetched]:
        """The instance's files, as the last execution that counts had them."""
        last = select(func.max(fetched_file.c.job_execution_id)).filter_by(**self._fetch)
        last = last.where(fetched_file.c.job_execution_id.in_(self._executions.where(self._counts)))

        return self._repository.db.read(lambda connection: self._of(connection, connection.scalar(last)))

    def current(self) -> list[Fetched]:
        """What this execution has fetched so far."""
        return self._repository.db.read(lambda connection: self._of(connection, self._execution_id))

    def _of(self, connection: Connection, execution_id: int | None) -> list[Fetched]:
        query = select(*(fetched_file.c[field.name] for field in fields(Fetched)))
        query = query.filter_by(job_execution_id=execution_id, **self._fetch).order_by(fetched_file.c.ordinal)
        return [Fetched(*row) for row in connection.execute(query)]

    def reload_began(self) -> datetime:
        """When the first attempt at the present reload started."""
        spring = self._repository.spring.execution.c
        query = self._executions.add_columns(self._counts, spring.start_time)
        began = datetime.now(UTC)
        rows = self._repository.db.read(
            lambda c: c.execute(query.order_by(execution.c.job_execution_id.desc())).all()
        )
        for _id, counts, start_time in rows:
            if counts:
                break
            began = start_time.replace(tzinfo=UTC)
        return began

    def note_listing(self, files: list[Fetched]) -> None:
        mine = {"job_execution_id": self._execution_id, **self._fetch}
        rows = [
            vars(file) | mine | {"ordinal": ordinal, "watch": self.watch}
            for ordinal, file in enumerate(files)
        ]

        def write(connection: Connection) -> None:
            connection.execute(delete(fetched_file).filter_by(**mine))
            connection.execute(insert(fetched_file), rows)

        if self._execution_id and rows:
            self._repository.db.write(write)

    def note_kept(self, files: Mapping[int, Fetched]) -> None:
        """By ordinal."""
        self._change([{"at": at, "sha256": file.sha256, "path": file.path} for at, file in files.items()])

    def note_faulty(self, ordinal: int) -> None:
        self._change([{"at": ordinal, "faulty": True}])

    def _change(self, rows: list[Json]) -> None:
        mine = update(fetched_file).filter_by(job_execution_id=self._execution_id, **self._fetch)
        if self._execution_id and rows:
            self._repository.db.write(lambda c: c.execute(mine.filter_by(ordinal=bindparam("at")), rows))


def kept_files(repository: Repository, instance_id: int) -> list[Any]:
    """Those that an instance's rows came from: the last that an execution which counts has fetched."""
    spring = repository.spring.execution.c
    counts = (execution.c.purpose != Purpose.RELOAD) | (spring.status == Status.COMPLETED)
    query = select(fetched_file).where(
        fetched_file.c.job_execution_id == execution.c.job_execution_id,
        spring.job_execution_id == execution.c.job_execution_id,
        execution.c.job_instance_id == instance_id,
        fetched_file.c.path.is_not(None),
        counts,
    )
    rows = repository.db.read(lambda c: c.execute(query.order_by(fetched_file.c.id)).all())
    last = {(row.source, row.pattern): row.job_execution_id for row in rows}
    return [row for row in rows if last[row.source, row.pattern] == row.job_execution_id]
