"""The audit trail: who did what to which date."""

from datetime import UTC, date, datetime

from sqlalchemy import Connection, insert

from tminus.store.access_tables import audit
from tminus.store.outbox import safe


def record(
    connection: Connection, by: str, action: str, name: str | None, day: date | None, *details: object
) -> None:
    values = {"done_by": by, "action": action, "name": name, "business_date": day}
    detail = safe("; ".join(str(each) for each in details if each))
    connection.execute(insert(audit), {"done_at": datetime.now(UTC), "detail": detail, **values})
