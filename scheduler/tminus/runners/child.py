"""What a child of the service does: list the plugins, or carry out one attempt at a run."""

import compileall
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from py_compile import PycInvalidationMode
from typing import Any

import msgspec

from tminus.batch.context import Watcher
from tminus.batch.partitions.sharing import lend_a_hand
from tminus.core import logs
from tminus.core.errors import AlreadyRunning, Stopped, TminusError, UsageError
from tminus.core.process import prepare_process, stop_on_signals
from tminus.core.settings import Settings
from tminus.core.status import State
from tminus.runners import broker
from tminus.runners.execute import execute, record_ending
from tminus.runners.listing import Listing
from tminus.runners.rechecking import recheck
from tminus.schedule.endings import Result
from tminus.schedule.policy import Schedule
from tminus.store import retention, runs
from tminus.store.repository import Repository
from tminus.workspace.places import code_digest, plugin_files
from tminus.workspace.plugins import load_handler, load_plugins

_LIFE_SECONDS = 10  # after this it takes no further run


def listing(workspace: str) -> Listing:
    logs.configure()
    # Python would miss an edit of the same size within the same second.
    for path in plugin_files(Path(workspace)):
        compileall.compile_file(path, quiet=2, force=True, invalidation_mode=PycInvalidationMode.CHECKED_HASH)
    plugins = load_plugins(Path(workspace))
    found = Listing(
        parameter_names=plugins.parameter_names, problems=plugins.problems, code=code_digest(Path(workspace))
    )
    for name in plugins.names:
        with suppress(UsageError):
            if (handler := plugins.handler(name)).is_a_job:
                found.jobs.append(name)
            else:
                found.schedules[name], found.modules[name] = (
                    handler.schedule,
                    plugins.modules["handler", name],
                )
    return found


def look_at_sources(settings: Settings, queues: list[str] | None) -> None:
    prepare_process()
    try:
        with Repository(settings) as repository:
            recheck(repository, datetime.now(UTC), queues)
    except TminusError as error:
        logs.log.error("cannot look at the sources again", reason=error)


def serve(settings: Settings, line: Connection, step_id: int | None) -> None:
    """With a `step_id`, it helps with that step's partitions and takes no run."""
    os.setpgid(0, 0)  # Ctrl-C goes to the service alone, and a kill reaches all that this starts
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.set_inheritable(line.fileno(), False)
    prepare_process()
    try:
        with Repository(settings, stop_on_signals()) as repository, suppress(EOFError, ConnectionError):
            began = time.monotonic()
            if step_id:
                sys.path.insert(0, settings.workspace)
                lend_a_hand(repository, step_id)
            while _carry_out(repository, line.recv_bytes()) and time.monotonic() - began < _LIFE_SECONDS:
                line.send_bytes(b"idle")
    except (TminusError, Stopped) as error:
        logs.log.error(str(error))
        sys.exit(1)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # a thread that the handler has left behind must not keep the process


def _carry_out(repository: Repository, order: bytes) -> bool:
    """Returns whether this process may take another run."""
    run_id, attempt, module, is_rush = msgspec.json.decode(order)
    if not (row := runs.take_over(repository, run_id, attempt)):
        return False
    before = _surroundings()
    result, schedule = _attempt(repository, row, module)
    is_unmarked = record_ending(repository, run_id, result, schedule)  # or a kill is on its way
    is_light = result.state == State.COMPLETED and not result.has_jobs and _surroundings() == before
    return bool(is_rush and is_light and is_unmarked and not repository.stop.is_set())


def _surroundings() -> object:
    return Path.cwd(), dict(os.environ)


def _attempt(repository: Repository, row: Any, module: str | None) -> tuple[Result, Schedule]:
    try:
        handler = load_handler(Path(repository.settings.workspace), row.name, module)
        if handler.is_a_job and not runs.request_of(row).is_a_job:
            raise UsageError(f"the handler {row.name!r} is in no plugin that can be imported")
    except UsageError as error:  # it has broken since the service looked
        return Result(State.WAITING, str(error)), Schedule(poll=5)
    settings, request = repository.settings, runs.request_of(row)
    code = code_digest(Path(settings.workspace)) if settings.broker_url else ""
    call = partial(broker.send, settings, broker.HELP, handler.schedule.queue, code) if code else None
    report = execute(
        handler, request, repository, row.id, Watcher(), is_poll=row.waits > 0, call_for_help=call
    )
    result = report.result
    if report.state == State.STOPPED and repository.stop.is_set():
        result = replace(result, state=State.QUEUED)  # the service is going down, and the next takes it up
    elif isinstance(report.error, AlreadyRunning):
        result = replace(result, state=State.WAITING)  # the other may yet fail
    if row.waits and report.results:
        repository.db.write(
            lambda connection: retention.forget_idle_waits(connection, repository.spring, row.id)
        )
    return result, handler.schedule
