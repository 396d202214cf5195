"""Further ways to get files and items."""

lazy from tminus.batch.code.item_reader import ItemReader
lazy from tminus.files.download import Download
lazy from tminus.files.fetch import LocalFiles
lazy from tminus.messaging.queues import QueueReader
lazy from tminus.sql.queries.reader import QueryReader

__all__ = ["Download", "ItemReader", "LocalFiles", "QueryReader", "QueueReader"]
