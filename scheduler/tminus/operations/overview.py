"""What `status` reports: each handler's recent dates, gaps and next fire, and what needs a person."""

from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection, func, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError
from tminus.core.status import State
from tminus.operations.access import Forbidden
from tminus.operations.desk import Desk
from tminus.operations.standing import standings
from tminus.schedule import roster, workers
from tminus.schedule.dates import DateRule
from tminus.schedule.fires import schedule_of
from tminus.schedule.outlook import calendar_troubles
from tminus.schedule.policy import Schedule
from tminus.store import history, outbox
from tminus.store.broker_tables import message
from tminus.store.eviction import evict_dead_owners
from tminus.store.lease import SERVICE
from tminus.store.tables import alert, duty, owner
from tminus.xxljob import registry


def status(desk: Desk, name: str | None, limit: int) -> Json:
    if not desk.access.allows_all():
        raise Forbidden("this needs a role on all handlers; the board shows those that you may see")
    repository, plugins, now = desk.repository, desk.plugins, datetime.now(UTC)
    evict_dead_owners(repository)
    days, known = history.days(repository, name, limit), repository.db.read(roster.rows)
    schedules = {key: schedule_of(row) for key, row in known.items() if plugins.problems and not row.gone_at}
    schedules |= {
        key: found.schedule
        for key, found in plugins.handlers.items()
        if not (key in plugins.refused or found.is_a_job)
    }
    if name and name not in schedules:
        desk.refuse_unknown(name)
    schedules = {
        key: roster.in_force(each, known.get(key)) for key, each in schedules.items() if name in (None, key)
    }

    def read(connection: Connection) -> Json:
        unsettled = outbox.find(connection, alert.c.is_open | alert.c.error.is_not(None))
        dated = duty.c.business_date.is_not(None)
        dates = standings(connection, schedules, known, now, dated & (duty.c.name == name) if name else dated)
        return {
            "services": services(connection),
            "executors": registry.listed(connection, repository.settings),
            "unsent_messages": connection.scalar(select(func.count()).where(~message.c.is_reply)),
            "workers": workers.listed(connection),
            "handlers": [
                describe(key, schedule, known.get(key), now) | _dates(dates[key], limit)
                for key, schedule in schedules.items()
            ],
            "alerts": [
                {"kind": row.kind, "title": row.title, "details": row.details, "at": row.created_at}
                | {"is_sent": row.not_before is None, "error": row.error}
                for row in unsettled
                if name in (None, row.topic.split()[0])
            ],
        }

    found = repository.db.read(read)
    lacking = workers.troubles(found["workers"], schedules) if repository.settings.broker_url else {}
    return found | {
        "days": days,
        "failed_runs": [
            {"run_id": row.id, "name": row.name, "business_date": row.business_date, "message": row.message}
            for row in history.runs_that_failed_outside_a_job(repository, name, limit)
        ],
        "problems": [*plugins.problems, *calendar_troubles(schedules, now), *lacking],
    }


def services(connection: Connection) -> list[str]:
    """The host of each."""
    return list(connection.scalars(select(owner.c.host).filter_by(role=SERVICE)))


def describe(name: str, schedule: Schedule, row: Any, now: datetime) -> Json:
    pause = row.pause if row else schedule.paused
    try:
        next_fire = None if pause else schedule.next_after(now)
    except UsageError:  # among the problems
        next_fire = None
    return {
        "name": name,
        **{
            option: getattr(schedule, option)
            for option in ("cron", "every", "zone", "deadline", "after", "queue")
        },
        "business_date": str(DateRule(schedule.days_back)),
        "calendar": schedule.calendar and str(schedule.calendar),
        "paused": pause,
        "overridden": row.own_cron_note if row and row.own_cron and row.own_cron == schedule.cron else None,
        "next_fire": next_fire,
    }


def _dates(dates: dict[date, Json], limit: int) -> Json:
    ordered = [dates[day] for day in sorted(dates, reverse=True)]
    gaps = [each for each in ordered if each["state"] not in (State.COMPLETED, State.ABANDONED)]
    return {
        "dates": ordered[:limit],
        "gaps": [each["business_date"] for each in gaps],
        "late": [each["business_date"] for each in gaps if each["is_late"]],
        "stale": [each["stale"] for each in ordered if each["stale"]],
    }
