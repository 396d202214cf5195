"""Who has which partition of a step that several workers carry out."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select, update

from tminus.store.broker_tables import offer, share
from tminus.store.repository import Repository
from tminus.store.tables import owner


class Shares:
    def __init__(self, repository: Repository, step_id: int) -> None:
        self._repository, self._db, self._token = repository, repository.db, repository.token
        self._key = {"step_execution_id": step_id}
        self._offer = select(offer).filter_by(**self._key)
        self._unended = select(share).filter_by(ended=None, **self._key)

    def make_offer(self, brief: str, lanes: int, parts: Sequence[str]) -> None:
        def write(connection: Connection) -> None:
            left_by_the_dead = select(offer.c.step_execution_id).where(
                offer.c.owner.not_in(select(owner.c.token))
            )
            _forget(connection, [*connection.scalars(left_by_the_dead), *self._key.values()])
            values = {"owner": self._token, "brief": brief, "lanes": lanes, "is_open": True}
            connection.execute(insert(offer), self._key | values)
            rows = [self._key | {"ordinal": n, "part": part, "losses": 0} for n, part in enumerate(parts)]
            connection.execute(insert(share), rows)

        self._db.write(write)

    def living_offer(self) -> Any:
        its_own = self._offer.where(offer.c.owner.in_(select(owner.c.token)))
        return self._db.read(lambda connection: connection.execute(its_own).first())

    def has_room(self) -> bool:
        return bool(self._db.read(lambda connection: self._next(connection, self._offer)))

    def take(self) -> Any:
        """The next partition, unless none is left or as many run as the step allows."""

        def take(connection: Connection) -> Any:
            self._repository.lease.confirm(connection)
            if own := connection.execute(self._unended.filter_by(holder=self._token)).first():
                return own  # our own taking, whose answer was lost
            if found := self._next(connection, self._offer.with_for_update()):
                connection.execute(
                    update(share).filter_by(ordinal=found.ordinal, **self._key), {"holder": self._token}
                )
            return found

        return self._db.write(take)

    def _next(self, connection: Connection, its_offer: Any) -> Any:
        if not (terms := connection.execute(its_offer).first()) or not terms.is_open:
            return None
        helpers = select(func.count()).select_from(share).filter_by(ended=None, **self._key)
        busy = connection.scalar(helpers.where(share.c.holder != terms.owner)) or 0
        if self._token != terms.owner and busy >= terms.lanes - 1:  # one lane is the owner's
            return None
        return connection.execute(
            self._unended.filter_by(holder=None).order_by(share.c.ordinal).limit(1)
        ).first()

    def end(self, row: Any, holder: str, ended: str | None, losses: int = 0) -> None:
        """Without an ending, it is free again."""
        values = {"ended": ended, "holder": holder if ended else None, "losses": row.losses + losses}
        its_own = update(share).filter_by(ordinal=row.ordinal, holder=holder, ended=None, **self._key)
        self._db.write(lambda connection: connection.execute(its_own.values(**values)))

    def standing(self) -> tuple[list[Any], bool]:
        """The partitions under way, each with `is_orphan`; and whether any waits."""
        is_orphan = (~exists().where(owner.c.token == share.c.holder)).label("is_orphan")
        first_free = select(func.min(share.c.ordinal)).filter_by(holder=None, **self._key).correlate(None)
        # One query, or a partition could pass between two.
        query = self._unended.add_columns(is_orphan)
        query = query.where(share.c.holder.is_not(None) | (share.c.ordinal == first_free.scalar_subquery()))
        rows = self._db.read(lambda connection: connection.execute(query).all())
        return [row for row in rows if row.holder], any(not row.holder for row in rows)

    def close_offer(self) -> None:
        self._db.write(lambda c: c.execute(update(offer).filter_by(**self._key).values(is_open=False)))

    def endings(self) -> dict[int, str]:
        ended = (
            select(share.c.ordinal, share.c.ended).filter_by(**self._key).where(share.c.ended.is_not(None))
        )
        return self._db.read(lambda connection: {row.ordinal: row.ended for row in connection.execute(ended)})

    def forget(self) -> None:
        self._db.write(lambda connection: _forget(connection, list(self._key.values())))


def _forget(connection: Connection, step_ids: list[int]) -> None:
    for table in (offer, share):
        connection.execute(delete(table).where(table.c.step_execution_id.in_(step_ids)))
