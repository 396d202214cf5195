import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from sqlalchemy import MetaData, insert, inspect
from sqlalchemy.schema import CreateTable

from tests.support.databases import on_servers
from tests.support.sql import connect, query
from tminus.core.errors import UsageError
from tminus.core.settings import Settings
from tminus.store import schema, tables
from tminus.store.database import Database
from tminus.store.spring_tables import SpringTables

SPRING = SpringTables("BATCH_")
in_both_roles = pytest.mark.parametrize("spring", [SPRING, None], ids=["repository", "data"])


def opened(url):
    return closing(Database("main", url, Settings(), uuid.uuid4().hex, threading.Event()))


def ensure(url, spring=SPRING):
    with opened(url) as database:
        schema.ensure(database, spring)


def script(url, spring=SPRING, grantee=None):
    with opened(url) as database:
        return schema.script(database.backend.engine.dialect, spring, grantee)


def run(url, statements):
    with connect(url) as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def described(url):
    """The schema as the database reports it."""
    with connect(url) as connection:
        inspector, metadata = inspect(connection), MetaData()
        metadata.reflect(connection)
        found = {view: inspector.get_view_definition(view) for view in inspector.get_view_names()}
        for name, table in metadata.tables.items():
            ddl = str(CreateTable(table).compile(connection)).splitlines()
            if connection.dialect.name == "sqlite":  # reflection misses AUTOINCREMENT
                ddl = connection.exec_driver_sql("SELECT sql FROM sqlite_master WHERE name = ?", (name,))
                ddl = ddl.scalar().splitlines()
            constraints = sorted(line.strip(", \t") for line in ddl)
            found[name] = table.c.keys(), constraints, sorted(map(str, inspector.get_indexes(name)))
    return found | {"tminus_version": query(url, "SELECT version_num FROM tminus_version")}


def fresh(url, spring=SPRING):
    """Describes a new schema, and leaves the database empty."""
    ensure(url, spring)
    description = described(url)
    with connect(url) as connection:
        connection.exec_driver_sql("DROP VIEW IF EXISTS tminus_days")
        metadata = MetaData()
        metadata.reflect(connection)
        metadata.drop_all(connection)
    return description


@pytest.mark.parametrize("spring", [SpringTables("Night_"), None], ids=["repository", "data"])
def test_a_migrated_schema_equals_a_fresh_one(database_url, spring):
    expected = fresh(database_url, spring)
    with opened(database_url) as database:
        database.write(lambda connection: schema.migrate(connection, spring))
    assert described(database_url) == expected


def test_ensuring_again_keeps_the_rows(database_url):
    ensure(database_url, None)
    query(database_url, "INSERT INTO tminus_stage VALUES ('a', 1, 1, 'x')")
    for spring in (None, SPRING, SPRING, None):
        ensure(database_url, spring)
    assert query(database_url, "SELECT checkpoint_id FROM tminus_stage") == [("a",)]
    assert query(database_url, "SELECT * FROM tminus_days") == []


@in_both_roles
def test_racing_to_create_the_tables_is_harmless(database_url, spring):
    expected = fresh(database_url, spring)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(ensure, [database_url] * 6, [spring] * 6))
    assert described(database_url) == expected


@pytest.mark.parametrize("database_kind", ["mariadb", "mysql"])
def test_creation_that_was_cut_short_is_finished(database_url):
    expected = fresh(database_url)
    statements = script(database_url)
    first_spring_index = next(n for n, sql in enumerate(statements) if sql.startswith("CREATE INDEX batch_"))
    run(database_url, statements[:first_spring_index])
    ensure(database_url)
    assert described(database_url) == expected


def test_a_later_version_is_refused(database_url):
    ensure(database_url, None)
    query(database_url, "UPDATE tminus_version SET version_num = '9999'")
    before = described(database_url)
    for spring in (None, SPRING):
        with pytest.raises(UsageError, match=r"^this database was written by a later release"):
            ensure(database_url, spring)
    assert described(database_url) == before


def test_spring_batchs_own_tables_are_refused_but_another_prefix_works(database_url):
    query(database_url, "CREATE TABLE BATCH_JOB_INSTANCE (job_instance_id BIGINT)")
    with pytest.raises(UsageError, match="tables that tminus did not make"):
        ensure(database_url)
    ensure(database_url, SpringTables("OURS_"))
    assert query(database_url, "SELECT * FROM OURS_JOB_EXECUTION") == []
    with pytest.raises(UsageError, match="another table_prefix"):
        ensure(database_url, SpringTables("THIRD_"))
    with pytest.raises(UsageError, match="another table_prefix"):
        ensure(database_url)


@in_both_roles
def test_the_script_makes_the_same_schema(database_url, spring):
    expected = fresh(database_url, spring)
    run(database_url, script(database_url, spring))
    assert described(database_url) == expected


@on_servers
def test_the_scripts_grants_suffice_for_a_user_who_may_not_create_tables(database_url, database_server):
    restricted = database_server.new_user(database_url)
    with pytest.raises(UsageError, match="give a DBA the output of: tminus schema"):
        ensure(restricted)

    user = restricted.partition("//")[2].partition(":")[0]
    for statement in script(database_url, grantee=user):
        database_server.execute(statement, database_url)
    ensure(restricted)

    with connect(restricted) as connection:
        connection.execute(insert(SPRING.instance).values(job_name="a", job_key="b"))
        connection.execute(insert(tables.log_line).values(event={}))
    assert query(restricted, "SELECT job_instance_id FROM BATCH_JOB_INSTANCE") == [(1,)]
    assert query(restricted, "SELECT * FROM tminus_days") == []
