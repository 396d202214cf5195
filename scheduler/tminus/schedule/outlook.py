"""Announces a calendar's end ahead of time."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from tminus.schedule.calendars import NoData
from tminus.schedule.policy import Schedule

_NOTICE = timedelta(days=45)  # China's decree for the next year comes out by early November


def calendar_troubles(schedules: Mapping[str, Schedule], now: datetime) -> dict[str, str]:
    """For each cause, a title."""
    troubles = {}
    for calendar in {schedule.calendar for schedule in schedules.values() if schedule.calendar}:
        for year in (now.year, (now + _NOTICE).year):
            try:
                calendar.check(year)
            except NoData as error:
                troubles[str(error)] = (
                    f"the calendar {calendar} lacks {year}, so its handlers stop firing then"
                )
    return troubles
