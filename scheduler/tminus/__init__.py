"""Loads T-1 settlement files into a database: every row, once, to the cent."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tminus.batch.code.composite import RoutingWriter as RoutingWriter
    from tminus.batch.code.faults import Retry as Retry
    from tminus.batch.code.function_writer import FunctionWriter as FunctionWriter
    from tminus.batch.code.item_reader import ItemReader as ItemReader
    from tminus.batch.code.processors import PerBatch as PerBatch
    from tminus.batch.context import JobContext as JobContext
    from tminus.batch.context import StepContext as StepContext
    from tminus.batch.flows.flow import Decider as Decider
    from tminus.batch.flows.flow import Flow as Flow
    from tminus.batch.flows.flow import Split as Split
    from tminus.batch.flows.routes import NEXT as NEXT
    from tminus.batch.flows.routes import End as End
    from tminus.batch.flows.routes import Fail as Fail
    from tminus.batch.flows.routes import StopAndRestart as StopAndRestart
    from tminus.batch.job import Job as Job
    from tminus.batch.launcher import JobResult as JobResult
    from tminus.batch.listeners import Listener as Listener
    from tminus.batch.steps import AGAIN as AGAIN
    from tminus.batch.steps import ChunkStep as ChunkStep
    from tminus.batch.steps import JobStep as JobStep
    from tminus.batch.steps import PartitionedStep as PartitionedStep
    from tminus.batch.steps import Tasklet as Tasklet
    from tminus.core.accounting import Counts as Counts
    from tminus.core.accounting import Reject as Reject
    from tminus.core.errors import AlreadyComplete as AlreadyComplete
    from tminus.core.errors import BadItem as BadItem
    from tminus.core.errors import NotYet as NotYet
    from tminus.core.errors import Refused as Refused
    from tminus.core.errors import TminusError as TminusError
    from tminus.core.errors import UsageError as UsageError
    from tminus.core.logs import log as log
    from tminus.core.parameters import BUSINESS_DATE as BUSINESS_DATE
    from tminus.core.parameters import RUN_ID as RUN_ID
    from tminus.core.parameters import JobParameters as JobParameters
    from tminus.core.parameters import Parameter as Parameter
    from tminus.files.fetch import Fetch as Fetch
    from tminus.files.fetch import LocalFiles as LocalFiles
    from tminus.files.layouts.delimited import Delimited as Delimited
    from tminus.files.layouts.fixed_width import FixedWidth as FixedWidth
    from tminus.files.layouts.json_lines import JsonLines as JsonLines
    from tminus.files.layouts.parquet import Parquet as Parquet
    from tminus.files.layouts.xlsx import Xlsx as Xlsx
    from tminus.files.output.upload import Upload as Upload
    from tminus.files.output.writer import FileWriter as FileWriter
    from tminus.files.reader import ByFile as ByFile
    from tminus.files.reader import MultiFileReader as MultiFileReader
    from tminus.operations.launcher import Launcher as Launcher
    from tminus.schedule.dates import T as T
    from tminus.schedule.handlers import handler as handler
    from tminus.schedule.run import Run as Run
    from tminus.sql.plan import Const as Const
    from tminus.sql.plan import Param as Param
    from tminus.sql.queries.key_ranges import ByKeyRange as ByKeyRange
    from tminus.sql.queries.reader import QueryReader as QueryReader
    from tminus.sql.statements import Sql as Sql
    from tminus.sql.statements import SqlWriter as SqlWriter
    from tminus.sql.writer import TableWriter as TableWriter

# Imported on first use, so that a command pays only for what it needs.
_HOMES = {
    "batch.code.composite": "RoutingWriter",
    "batch.code.faults": "Retry",
    "batch.code.function_writer": "FunctionWriter",
    "batch.code.item_reader": "ItemReader",
    "batch.code.processors": "PerBatch",
    "batch.context": "JobContext StepContext",
    "batch.flows.flow": "Decider Flow Split",
    "batch.flows.routes": "NEXT End Fail StopAndRestart",
    "batch.job": "Job",
    "batch.launcher": "JobResult",
    "batch.listeners": "Listener",
    "batch.steps": "AGAIN ChunkStep JobStep PartitionedStep Tasklet",
    "core.accounting": "Counts Reject",
    "core.errors": "AlreadyComplete BadItem NotYet Refused TminusError UsageError",
    "core.logs": "log",
    "core.parameters": "BUSINESS_DATE RUN_ID JobParameters Parameter",
    "files.fetch": "Fetch LocalFiles",
    "files.layouts.delimited": "Delimited",
    "files.layouts.fixed_width": "FixedWidth",
    "files.layouts.json_lines": "JsonLines",
    "files.layouts.parquet": "Parquet",
    "files.layouts.xlsx": "Xlsx",
    "files.output.upload": "Upload",
    "files.output.writer": "FileWriter",
    "files.reader": "ByFile MultiFileReader",
    "operations.launcher": "Launcher",
    "schedule.dates": "T",
    "schedule.handlers": "handler",
    "schedule.run": "Run",
    "sql.plan": "Const Param",
    "sql.queries.key_ranges": "ByKeyRange",
    "sql.queries.reader": "QueryReader",
    "sql.statements": "Sql SqlWriter",
    "sql.writer": "TableWriter",
}

if not TYPE_CHECKING:
    __all__ = [name for names in _HOMES.values() for name in names.split()]

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names.split():
                return getattr(import_module(f"tminus.{home}"), name)
        raise AttributeError(f"module 'tminus' has no attribute {name!r}")
