"""Sends the alerts and messages of a run in the foreground, as there may be no service to do it."""

from contextlib import suppress

from tminus.core.errors import Stopped, TminusError
from tminus.core.logs import log
from tminus.operations.desk import Desk
lazy from tminus.messaging import alerts
lazy from tminus.messaging.relay import relay


def send_what_waits(desk: Desk) -> None:
    """What fails here stays in the outbox."""
    if desk.repository.settings.alerts.targets:
        with suppress(TminusError, Stopped):
            schedules = {name: each.schedule for name, each in desk.plugins.handlers.items()}
            alerts.deliver(desk.repository, desk.opened_at, schedules)
    if desk.repository.settings.broker_url:
        try:
            relay(desk.repository)
        except (TminusError, Stopped) as error:
            log.warning("messages wait in the outbox for the next run, or the service", reason=error)
