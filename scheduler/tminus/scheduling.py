"""Calendars, and handlers that run elsewhere."""

lazy from tminus.schedule.calendars import Calendar
lazy from tminus.xxljob.remote import remote_handler

__all__ = ["Calendar", "remote_handler"]
