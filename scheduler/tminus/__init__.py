"""Loads T-1 settlement files into a database: every row, once, to the cent."""

# Lazy, so that a command pays only for what it needs.
lazy from tminus.batch.job import Job
lazy from tminus.batch.steps import ChunkStep, Tasklet
lazy from tminus.core.logs import log
lazy from tminus.core.parameters import JobParameters
lazy from tminus.embedded.launcher import Launcher
lazy from tminus.files.fetch import Fetch
lazy from tminus.files.layouts.delimited import Delimited
lazy from tminus.files.reader import MultiFileReader
lazy from tminus.schedule.dates import T
lazy from tminus.schedule.handlers import handler
lazy from tminus.schedule.run import Run
lazy from tminus.sql.writer import TableWriter

__all__ = [
    "ChunkStep",
    "Delimited",
    "Fetch",
    "Job",
    "JobParameters",
    "Launcher",
    "MultiFileReader",
    "Run",
    "T",
    "TableWriter",
    "Tasklet",
    "handler",
    "log",
]
