"""Sends the outbox's alerts through Apprise: each to each URL once, and again until it arrives."""

import http.client
import re
import urllib.request
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from urllib.parse import quote

from sqlalchemy import Connection, bindparam, select, update
lazy import apprise

from tminus.core.errors import TminusError, UsageError
from tminus.core.logs import log
from tminus.core.secrets import mask
from tminus.core.settings import AlertSettings
from tminus.schedule import roster
from tminus.schedule.fires import schedule_of
from tminus.schedule.policy import Schedule
from tminus.store import outbox
from tminus.store.checkpoints import digest
from tminus.store.outbox import Kind
from tminus.store.repository import Repository
from tminus.store.tables import Moment, alert

_SENDING = timedelta(minutes=2)  # if the sender dies, another takes the alert after this long
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 2, 300
_CALL_SECONDS = 20
_TONES = {Kind.RECOVERED: "success", Kind.FAILED: "failure", Kind.LATE: "failure", Kind.BROKEN: "failure"}
_ANY_DUE = select(alert.c.id).where(alert.c.not_before <= bindparam("now", type_=Moment())).limit(1)


def deliver(
    repository: Repository, since: datetime | None = None, own: Mapping[str, Schedule] | None = None
) -> None:
    """A command sends only those `since` it began, as its URLs may not be the service's.

    It brings its `own` schedules, which no service may have stored yet.
    """
    database, urls, now = repository.db, repository.settings.alerts.targets, datetime.now(UTC)
    if not database.read(lambda connection: connection.scalar(_ANY_DUE, {"now": now})):
        return
    schedules = {name: schedule_of(row) for name, row in database.read(roster.rows).items()} | dict(own or {})
    behind: set[tuple[str, str]] = set()  # a recovery must not overtake its failure
    down: set[str] = set()
    for row in database.read(lambda connection: outbox.find(connection, alert.c.not_before.is_not(None))):
        owed = [url for url in urls if digest(url) not in row.sent_to]
        ready = [url for url in owed if url not in down and (row.topic, url) not in behind]
        is_due = row.not_before <= now and (ready or not owed) and not repository.stop.is_set()
        if (
            is_due
            and row.created_at >= (since or row.created_at)
            and (taken := database.write(partial(_take, row)))
        ):
            copies = schedules.get(row.topic.partition(" ")[0], Schedule()).alert_to
            failed = _send_to_each(repository, taken, ready, copies, has_more=ready != owed)
            down |= failed
            owed = [url for url in owed if url in failed or url not in ready]
        elif not (row.attempts or row.not_before <= now):
            continue  # it is still gathering
        behind |= {(row.topic, url) for url in owed}


def _take(row: Any, connection: Connection) -> Any:
    untouched = update(alert).filter_by(id=row.id, attempts=row.attempts, not_before=row.not_before)
    if connection.execute(
        untouched.values(attempts=row.attempts + 1, not_before=datetime.now(UTC) + _SENDING)
    ).rowcount:
        return outbox.find(connection, alert.c.id == row.id)[0]
    return None


def _send_to_each(
    repository: Repository, row: Any, urls: list[str], copies: Sequence[str], has_more: bool
) -> set[str]:
    """Returns the URLs that failed."""
    body, errors = "\n".join(row.details) or row.title, {}
    if row.attempts == 1:
        log.warning("alert", title=row.title, body=body)
    for url in urls:
        try:
            send(_with_copies(url, copies), row.title, body, _TONES.get(row.kind, "warning"))
        except TminusError as error:
            errors[url] = str(error)
            log.error("cannot send an alert, and will try again", title=row.title, reason=error)
    pause = min(_FIRST_RETRY_SECONDS * 2 ** min(row.attempts - 1, 10), _LONGEST_RETRY_SECONDS)
    values = {
        "sent_to": [*row.sent_to, *(digest(url) for url in urls if url not in errors)],
        "not_before": datetime.now(UTC) + timedelta(seconds=pause) if errors or has_more else None,
        "error": outbox.safe("; ".join(errors.values())) or None,
    }
    repository.db.write(lambda connection: outbox.change(connection, row.id, **values))
    return set(errors)


def _with_copies(url: str, addresses: Sequence[str]) -> str:
    if not (addresses and url.startswith("mailto")):
        return url
    own = re.search(r"[?&]cc=", url)
    more = quote(",".join(addresses), safe="")
    return (
        f"{url[: own.end()]}{more},{url[own.end() :]}"
        if own
        else f"{url}{'&' if '?' in url else '?'}cc={more}"
    )


def send(url: str, title: str, body: str, tone: str = "info") -> None:
    result = _channel(url).notify(
        body, f"tminus: {title}", tone, apprise.NotifyFormat.TEXT, timeout=_CALL_SECONDS
    )
    if not result:
        reasons = [entry.message for entry in result.logs()]
        raise TminusError(mask(f"{shown(url)}: {reasons[-1] if reasons else 'it was not accepted'}"))


def check_urls(settings: AlertSettings) -> None:
    for url in settings.targets:
        _channel(url)


def shown(url: str) -> str:
    """The rest of one may be a secret."""
    scheme, separator, _rest = url.partition("://")
    return f"{scheme}://..." if separator else "..."


def _channel(url: str) -> Any:
    channel = apprise.Apprise(
        asset=apprise.AppriseAsset(app_id="tminus", image_url_mask="", image_url_logo="")
    )
    if not channel.add(url):
        raise UsageError(
            f"the alert URL {shown(url)} is not understood; write one of Apprise's, as in "
            "mailtos://user:password@example.com or jsons://host/path for a webhook"
        )
    return channel


def beat(url: str) -> None:
    try:
        urllib.request.urlopen(url, timeout=10).close()
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise TminusError(
            f"the heartbeat URL did not answer: {getattr(error, 'reason', type(error).__name__)}"
        ) from None
