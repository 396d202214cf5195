"""Each database's quickest way to take rows, and to find them again by key."""

from sqlalchemy import Connection

from tminus.sql.bulk.base import Bulk
from tminus.sql.stored_table import StoredTable


def bulk_for(connection: Connection, table: StoredTable) -> Bulk:
    # Imported here, as the drivers are optional.
    if connection.dialect.name == "postgresql":
        from tminus.sql.bulk.postgres import PostgresBulk

        return PostgresBulk(connection, table)
    if connection.dialect.name == "mysql":
        from tminus.sql.bulk.mysql import MySQLBulk

        return MySQLBulk(connection, table)
    from tminus.sql.bulk.sqlite import SQLiteBulk

    return SQLiteBulk(connection, table)
