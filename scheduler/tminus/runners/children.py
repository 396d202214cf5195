"""The service's child processes. They fork from a process that has the libraries loaded, but no plugin."""

import multiprocessing
import os
import signal
import sys
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path

import msgspec

from tminus.batch.context import Watcher
from tminus.core import logs
from tminus.core.errors import Stopped, TminusError, UsageError
from tminus.core.process import prepare_process, stop_on_signals
from tminus.core.settings import load_settings
from tminus.core.status import State
from tminus.runners.execute import Report, execute, log_ending, logging_for, record_ending
from tminus.schedule.handlers import Schedule
from tminus.store import runs
from tminus.store.repository import Repository
from tminus.workspace.plugins import load_plugins

_LISTING_SECONDS = 120
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "tminus.files.reader", "tminus.sql.writer"])


class Listing(msgspec.Struct):
    schedules: dict[str, Schedule]
    jobs: list[str]
    problems: list[str]


def list_plugins(workspace: str) -> Listing:
    receiver, sender = _processes.Pipe(duplex=False)
    child = _processes.Process(target=_list, args=(workspace, sender))
    child.start()
    sender.close()
    try:
        if not receiver.poll(_LISTING_SECONDS):
            raise TminusError(
                f"the plugins took over {_LISTING_SECONDS} s to import; importing one must do no work"
            )
        return msgspec.json.decode(receiver.recv_bytes(), type=Listing)
    except EOFError:
        raise TminusError("a plugin ended the process that imported it") from None
    finally:
        child.kill()
        child.join()


def start_run(workspace: str, run_id: int) -> BaseProcess:
    child = _processes.Process(target=_run, args=(workspace, run_id))
    child.start()
    return child


def _list(workspace: str, sender: Connection) -> None:
    logs.configure()
    plugins = load_plugins(Path(workspace))
    schedules = {
        name: found.schedule for name, found in plugins.handlers.items() if name not in plugins.doubled
    }
    sender.send_bytes(msgspec.json.encode(Listing(schedules, list(plugins.jobs), plugins.problems)))


def _run(workspace: str, run_id: int) -> None:
    os.setpgid(0, 0)  # Ctrl-C goes to the service alone, which passes on one signal
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    prepare_process()
    try:
        with Repository(load_settings(Path(workspace)), stop_on_signals()) as repository:
            if request := runs.claim(repository, run_id):
                report = _execute(workspace, request, repository, run_id)
                # A signal means that the service is going down. The next one takes the run up again.
                is_interrupted = report.state == State.STOPPED and repository.stop.is_set()
                record_ending(
                    repository, run_id, State.INTERRUPTED if is_interrupted else report.state, report
                )
    except (TminusError, Stopped) as error:
        logs.log.error(str(error), run=run_id)
        sys.exit(1)


def _execute(workspace: str, request: runs.Request, repository: Repository, run_id: int) -> Report:
    try:
        handler = load_plugins(Path(workspace)).handler(request.name)
    except UsageError as error:
        report = Report(request.business_date, error)
        with logging_for(request, repository, run_id):
            log_ending(report)
        return report
    return execute(handler, request, repository, run_id, Watcher())
