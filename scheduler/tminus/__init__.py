"""Loads T-1 settlement files into a database: every row, once, to the cent."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tminus.batch.job import ChunkStep, Job
    from tminus.core.errors import NotYet
    from tminus.core.parameters import BUSINESS_DATE, JobParameters, Parameter
    from tminus.files.fetch import Fetch
    from tminus.files.layout import Delimited
    from tminus.files.reader import MultiFileReader
    from tminus.schedule.dates import T
    from tminus.schedule.handlers import handler
    from tminus.schedule.run import Run
    from tminus.sql.plan import Const, Param
    from tminus.sql.writer import TableWriter

__all__ = [
    "BUSINESS_DATE",
    "ChunkStep",
    "Const",
    "Delimited",
    "Fetch",
    "Job",
    "JobParameters",
    "MultiFileReader",
    "NotYet",
    "Param",
    "Parameter",
    "Run",
    "T",
    "TableWriter",
    "handler",
]

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "batch.job": "ChunkStep Job",
    "core.errors": "NotYet",
    "core.parameters": "BUSINESS_DATE JobParameters Parameter",
    "files.fetch": "Fetch",
    "files.layout": "Delimited",
    "files.reader": "MultiFileReader",
    "schedule.dates": "T",
    "schedule.handlers": "handler",
    "schedule.run": "Run",
    "sql.plan": "Const Param",
    "sql.writer": "TableWriter",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"tminus.{home}"), name)
        raise AttributeError(f"module 'tminus' has no attribute {name!r}")
