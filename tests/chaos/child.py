"""One forked `tminus` process, with a trap set at one of its commits. The product has no hooks for this."""

import atexit
import faulthandler
import os
import resource
import signal
import socket
import sys
import threading
import traceback

from sqlalchemy import Engine, event
from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from tests.chaos import plants
from tminus.cli.main import main


def run(notes, arguments, folder, settings, trap=None, plant=None):
    """Returns the exit status."""
    faulthandler.register(signal.SIGUSR1)
    os.chdir(folder)
    os.environ.update(settings)
    sys.argv = ["tminus", *arguments]
    try:
        if plant:
            getattr(plants, plant)()
        Trap(notes, **trap or {}).set()
        status = main()
    except SystemExit as ending:
        status = ending.code
    except BaseException:
        traceback.print_exc()
        status = 1
    # An interpreter's exit, without the slow teardown of its modules.
    threading._shutdown()
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status or 0


class Trap:
    """Acts once, on one `side` of the writing commit with the number `commit`. Number 0 is the start.

    The action is a signal's name, "disconnect" or "limit_files". It notes "commit" for each commit,
    and "struck" once the action has had its effect.
    """

    def __init__(self, notes, action=None, commit=0, side="before", delay=0, on_server=False, free_bytes=0):
        self._notes = notes
        self._action = action
        self._commit = commit
        self._side = side
        self._delay = delay
        self._on_server = on_server  # pass over commits to SQLite
        self._free_bytes = free_bytes
        self._commits = 0
        self._lock = threading.Lock()
        self._thread = threading.local()

    def set(self):
        event.listen(Engine, "commit", self._classify)
        for dialect in (SQLiteDialect_pysqlite, PGDialect_psycopg, MySQLDialect_pymysql):
            dialect.do_commit = self._around(dialect.do_commit)
        if self._action == "limit_files":
            signal.signal(signal.SIGXFSZ, lambda *_: self._note("struck"))  # a write has really failed
        if self._action and not self._commit:
            self._act(self._take_action(), None)

    def _classify(self, connection):
        is_heartbeat = threading.current_thread().name == "heartbeat"
        self._thread.is_work = not (is_heartbeat or connection.get_execution_options().get("reading"))

    def _around(self, commit):
        def do_commit(dialect, driver):
            action = self._count(dialect) if vars(self._thread).pop("is_work", False) else None
            if action and self._side == "before":
                self._act(action, driver)
            commit(dialect, driver)
            if action and self._side == "after":
                self._act(action, driver)
                if action == "disconnect":
                    driver.cursor().execute("SELECT 1")  # the driver's own error, in place of the answer

        return do_commit

    def _count(self, dialect):
        with self._lock:
            self._commits += 1
            self._note("commit")
            is_due = self._commits >= self._commit and not (self._on_server and dialect.name == "sqlite")
            return self._take_action() if is_due else None

    def _take_action(self):
        action, self._action = self._action, None
        return action

    def _act(self, action, driver):
        if action == "limit_files":
            _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
            resource.setrlimit(resource.RLIMIT_FSIZE, (self._free_bytes, hard))
        elif action == "disconnect":
            self._note("struck")
            number = driver._sock.fileno() if hasattr(driver, "_sock") else driver.fileno()
            with socket.socket(fileno=os.dup(number)) as connection:
                connection.shutdown(socket.SHUT_RDWR)
        elif self._delay:
            timer = threading.Timer(self._delay, self._signal, [action])
            timer.daemon = True
            timer.start()
        else:
            self._signal(action)

    def _signal(self, name):
        self._note("struck")
        if name == "SIGSTOP":
            signal.raise_signal(
                signal.SIGSTOP
            )  # sent to the process, it could let this thread run on a little
        else:
            os.kill(os.getpid(), signal.Signals[name])

    def _note(self, word):
        os.write(self._notes, f"{word}\n".encode())
