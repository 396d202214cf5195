"""Which executors have said lately that they live."""

from collections import defaultdict
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

from sqlalchemy import Connection, delete, insert, select

from tminus.core.errors import UsageError
from tminus.core.settings import Settings
from tminus.store.moving_tables import executor


def checked_address(address: str) -> str:
    try:
        parts = urlsplit(address := address.strip().rstrip("/") + "/")
        is_fit = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError, AttributeError:
        is_fit = False
    if not (
        is_fit and len(address) <= 255 and address.isascii() and address.isprintable() and " " not in address
    ):
        raise UsageError(f"an executor's address is as in http://10.0.0.5:9999/, found {address!r}")
    return address


def note(connection: Connection, app: str, address: str, is_there: bool) -> None:
    key = {"app": app, "address": checked_address(address)}
    connection.execute(delete(executor).filter_by(**key))
    if is_there:
        connection.execute(insert(executor), key | {"seen_at": datetime.now(UTC)})


def listed(connection: Connection, settings: Settings) -> dict[str, list[str]]:
    """By app, in a steady order."""
    since, found = datetime.now(UTC) - timedelta(seconds=settings.xxl_job.dead_seconds), defaultdict(list)
    for row in connection.execute(
        select(executor).where(executor.c.seen_at > since).order_by(*executor.primary_key)
    ):
        found[row.app].append(row.address)
    return dict(found)
