"""Alerts as rows, written in the transaction that caused them and kept until they are sent."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from sqlalchemy import ColumnElement, Connection, insert, select, update

from tminus.core.logs import printable
from tminus.core.secrets import mask
from tminus.store.tables import alert

_MOST_DETAILS = 20
_LONGEST_TEXT = 1500


class Kind(StrEnum):
    FAILED = "failed"
    LATE = "late"
    HELD = "held"
    BROKEN = "broken"
    # The rest is news, and nothing recovers from it.
    REJECTS = "rejects"
    BREAKS = "breaks"
    STALE = "stale"
    RECOVERED = "recovered"
    NOTICE = "notice"

    @property
    def lasts(self) -> bool:
        return self in (Kind.FAILED, Kind.LATE, Kind.HELD, Kind.BROKEN)


def add(
    connection: Connection,
    topic: str,
    kind: Kind,
    title: str,
    details: Sequence[str],
    now: datetime,
    delay: timedelta = timedelta(),
) -> None:
    """While it is delayed, `extend` can add to it."""
    state = {"is_open": kind.lasts, "created_at": now, "not_before": now + delay, "sent_to": []}
    connection.execute(insert(alert), {"topic": topic, "kind": kind, **_texts(title, details), **state})


def extend(connection: Connection, row: Any, title: str, details: Sequence[str], **values: Any) -> None:
    change(connection, row.id, **_texts(title, [*row.details, *details]), **values)


def change(connection: Connection, alert_id: int, **values: Any) -> None:
    connection.execute(update(alert).where(alert.c.id == alert_id), values)


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Any]:
    return list(connection.execute(select(alert).where(*conditions).order_by(alert.c.id)))


def open_ones(connection: Connection, topic: str) -> list[Any]:
    return find(connection, alert.c.topic == topic, alert.c.is_open)


def clear(connection: Connection, topic: str) -> None:
    connection.execute(update(alert).where(alert.c.topic == topic, alert.c.is_open).values(is_open=False))


def safe(text: str) -> str:
    return printable(mask(text))[:_LONGEST_TEXT]


def _texts(title: str, details: Sequence[str]) -> dict[str, Any]:
    kept = [safe(detail) for detail in details[:_MOST_DETAILS]]
    more = ["There is more; tminus status lists all."] * (len(details) > _MOST_DETAILS)
    return {"title": safe(title), "details": kept + more}
