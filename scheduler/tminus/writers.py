"""Further writers, and what fills a table's columns."""

lazy from tminus.batch.code.composite import RoutingWriter
lazy from tminus.batch.code.function_writer import FunctionWriter
lazy from tminus.files.output.upload import Upload
lazy from tminus.files.output.writer import FileWriter
lazy from tminus.messaging.queues import QueueWriter
lazy from tminus.sql.fillers import Const, Param
lazy from tminus.sql.statements import SqlWriter

__all__ = [
    "Const",
    "FileWriter",
    "FunctionWriter",
    "Param",
    "QueueWriter",
    "RoutingWriter",
    "SqlWriter",
    "Upload",
]
