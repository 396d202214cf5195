"""PostgreSQL, MariaDB and MySQL servers.

`durable=True` leaves every setting that bears on speed as shipped. Otherwise nothing waits for the disk:
a commit then outlives a crash of the server, though not one of the machine.
"""

import os
import pwd
import secrets
import shutil
import signal
import subprocess
from contextlib import closing, suppress
from pathlib import Path

import psycopg
import pymysql
import pytest
from sqlalchemy import make_url

from tests.support.server import AS_ROOT, HOST, ROOT, MissingProgram, Server, find_program


class DatabaseServer(Server):
    scheme = None
    user = "loader"  # owns the databases, but is no superuser

    def __init__(self, durable=False):
        self.durable = durable
        has_memory = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 8 << 30
        if has_memory and not durable and not self.place:
            self.place = "/dev/shm"  # MySQL waits for the disk at each CREATE TABLE, whatever it is told
        self.password = secrets.token_hex(12)
        self._admin_password = secrets.token_hex(12)

    def new_database(self):
        """The URL of an empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self._create_database(name)
        return self._url(self.user, self.password, name)

    def new_user(self, url, *grants):
        """The URL of the same database for a new user, who may log in and has only `grants`.

        A grant is written as in "SELECT, INSERT ON settlement". More can follow through `execute`.
        """
        user, password = f"user_{secrets.token_hex(6)}", secrets.token_hex(12)
        self._create_user(url, user, password)
        for grant in grants:
            self.execute(f"GRANT {grant} TO {user}", url)
        return self._url(user, password, make_url(url).database)

    def execute(self, statement, url=None):
        """Run a statement as the administrator, in the database of `url`. Returns its rows."""
        with closing(self._connect(url and make_url(url).database)) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []

    def _url(self, user, password, database):
        return f"{self.scheme}://{user}:{password}@{HOST}:{self.port}/{database}"

    def _answers(self):
        try:
            self._connect(None).close()
        except psycopg.OperationalError, pymysql.OperationalError:
            return False
        return True


class Postgres(DatabaseServer):
    scheme = "postgresql"
    stop_signal = signal.SIGINT  # SIGTERM would wait for the clients
    crash_signal = signal.SIGQUIT  # SIGKILL would leave its children behind

    def __init__(self, durable=False):
        super().__init__(durable)
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        self._programs = find_program("initdb", "apt-get install postgresql", debian).resolve().parent
        self.client = self._programs / "psql"
        self.account = pwd.getpwnam("nobody") if AS_ROOT else None  # it refuses to run as root

    def drop_database(self, url):
        self.execute(f"DROP DATABASE IF EXISTS {make_url(url).database} WITH (FORCE)")

    def _create_database(self, name):
        self.execute(f"CREATE DATABASE {name} OWNER {self.user}")

    def _create_user(self, url, user, password):
        self.execute(f"CREATE ROLE {user} LOGIN PASSWORD '{password}'")
        self.execute("REVOKE CREATE ON SCHEMA public FROM PUBLIC", url)  # the default only from version 15
        self.execute(f"GRANT CREATE ON SCHEMA public TO {self.user}", url)

    def _initialise(self):
        password = self.folder / "password"
        password.write_text(self._admin_password)
        password.chmod(0o644)
        self._run(
            self._programs / "initdb",
            *("--pgdata=data", "--username=postgres", f"--pwfile={password}", "--auth=scram-sha-256"),
            *("--encoding=UTF8", "--locale=C", "--no-sync"),
        )

    def _command(self):
        settings = [f"listen_addresses={HOST}", f"port={self.port}", "unix_socket_directories="]
        if not self.durable:
            settings += ["fsync=off", "full_page_writes=off", "max_connections=200"]
        return [self._programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]

    def _furnish(self):
        self.execute(f"CREATE ROLE {self.user} LOGIN PASSWORD '{self.password}'")

    def _connect(self, database):
        url = self._url("postgres", self._admin_password, database or "postgres")
        return psycopg.connect(url, autocommit=True)


class _MySQLFamily(DatabaseServer):
    scheme = "mysql"
    _local_infile = None  # as shipped

    def set_local_infile(self, on):
        """Allow or forbid LOAD DATA LOCAL, across restarts too."""
        self._local_infile = on
        self.execute(f"SET GLOBAL local_infile = {on:d}")

    def drop_database(self, url):
        name = make_url(url).database
        for (thread,) in self.execute(f"SELECT id FROM information_schema.processlist WHERE db = '{name}'"):
            with suppress(pymysql.Error):  # it has ended by itself
                self.execute(f"KILL {thread}")
        self.execute(f"DROP DATABASE IF EXISTS {name}")

    def _create_database(self, name):
        self.execute(f"CREATE DATABASE {name} CHARACTER SET utf8mb4")

    def _create_user(self, url, user, password):
        self.execute(f"CREATE USER {user} IDENTIFIED BY '{password}'")
        # Without some privilege in a database, a user cannot even name it when logging in.
        self.execute(f"GRANT SHOW VIEW ON {make_url(url).database}.* TO {user}")

    def _options(self):
        options = ["--no-defaults", f"--datadir={self.folder / 'data'}", f"--tmpdir={self.folder}"]
        if AS_ROOT:
            options.append("--user=root")
        if not self.durable:
            options += ["--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=0", *self._fast_options]
        return options

    def _command(self):
        command = [self._program, *self._options(), *self._server_options, "--skip-name-resolve"]
        command += [f"--bind-address={HOST}", f"--port={self.port}", f"--socket={self.folder / 'socket'}"]
        if self._local_infile is not None:
            command.append(f"--local-infile={self._local_infile:d}")
        return command

    def _furnish(self):
        self.execute(f"CREATE USER {self.user} IDENTIFIED BY '{self.password}'")
        self.execute(f"GRANT ALL ON `test%`.* TO {self.user}")
        self.execute(f"DROP USER IF EXISTS root@'{HOST}'")

    def _connect(self, database):
        # The administrator has no password, and comes only through the socket in our private folder.
        socket = self.folder / "socket"
        if not socket.exists():
            raise pymysql.OperationalError(2003, "the server is not listening")
        return pymysql.connect(
            unix_socket=str(socket), user="root", database=database, autocommit=True, ssl_disabled=True
        )


class MariaDB(_MySQLFamily):
    _fast_options = ("--debug-no-sync", "--innodb-flush-method=nosync", "--innodb-log-file-size=16M")
    _server_options = ()

    def __init__(self, durable=False):
        super().__init__(durable)
        self._program, self._installer, self.client = (
            find_program(name, "apt-get install mariadb-server")
            for name in ("mariadbd", "mariadb-install-db", "mariadb")
        )

    def _initialise(self):
        self._run(
            self._installer, *self._options(), "--auth-root-authentication-method=normal", "--skip-test-db"
        )


class MySQL(_MySQLFamily):
    """MySQL 8.4, which ships with `local_infile` off. MYSQL_PREFIX may name the folder above its bin/."""

    _fast_options = ("--skip-log-bin", "--innodb-flush-method=nosync", "--performance-schema=0")
    _server_options = ("--mysqlx=0",)

    def __init__(self, durable=False):
        super().__init__(durable)
        advice = "make .servers/mysql (it needs micromamba), or set MYSQL_PREFIX"
        prefixes = [os.environ.get("MYSQL_PREFIX"), ROOT / ".servers/mysql"]
        self._program = find_program("mysqld", advice, [Path(prefix, "bin") for prefix in prefixes if prefix])
        if b"MariaDB" in subprocess.check_output([self._program, "--no-defaults", "--version"]):
            raise MissingProgram(f"MySQL is missing ({self._program} is MariaDB); to get it: {advice}")
        self.client = find_program("mysql", advice, [self._program.parent])

    def _initialise(self):
        self._run(self._program, *self._options(), "--initialize-insecure")


SERVERS = {"postgresql": Postgres, "mariadb": MariaDB, "mysql": MySQL}

on_servers = pytest.mark.parametrize("database_kind", list(SERVERS))
