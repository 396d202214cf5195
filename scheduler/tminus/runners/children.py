"""The service's child processes. They fork from a process that has the libraries loaded, but no plugin."""

import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import msgspec

from tminus.core.errors import TminusError
from tminus.core.settings import Settings
from tminus.runners.listing import Listing
from tminus.store.backends.base import Backend
lazy from tminus.runners import child

_LISTING_SECONDS = 120
_processes = multiprocessing.get_context("forkserver")
_IDLE_SECONDS = 1

Attempt = tuple[int, int]  # a run's id, and which attempt at it


def preload(backend: Backend) -> None:
    """Before the first child starts."""
    modules = type(backend).__module__, f"sqlalchemy.dialects.{backend.kind}"
    _processes.set_forkserver_preload(["__main__", __name__, *modules, "tminus.runners.preload"])


@dataclass
class _Child:
    process: BaseProcess
    line: Connection
    listing: Listing  # the plugins that it may have imported
    attempt: Attempt | None = None
    idle_since: float = 0


class Children:
    """Each run gets a new process. Only in a rush does one that has done a light run take another."""

    def __init__(self) -> None:
        self._living: list[_Child] = []
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for each in self._living if (attempt := each.attempt)]

    @property
    def count(self) -> int:
        return len(self._living)

    def start(self, settings: Settings, listing: Listing, row: Any, is_rush: bool) -> None:
        if (attempt := (row.id, row.attempts)) in self.attempts:
            return
        idle = (each for each in self._living if not each.attempt and each.listing is listing)
        if not (is_rush and (chosen := next((each for each in idle if not each.line.closed), None))):
            chosen = self._fork(settings, listing, None)
        chosen.attempt = attempt
        with suppress(OSError):  # it has died, and `reap` will say so
            chosen.line.send_bytes(msgspec.json.encode((*attempt, listing.modules.get(row.name), is_rush)))

    def start_helper(self, settings: Settings, listing: Listing, step_id: int) -> None:
        self._fork(settings, listing, step_id).line.close()

    def _fork(self, settings: Settings, listing: Listing, step_id: int | None) -> _Child:
        ours, theirs = _processes.Pipe()
        with theirs:
            process = _processes.Process(target=_run, args=(msgspec.json.encode(settings), theirs, step_id))
            process.start()
        self._living.append(forked := _Child(process, ours, listing, idle_since=time.monotonic()))
        return forked

    def wait(self, seconds: float) -> None:
        """Until one is done, or `wake` is called."""
        lines = [each.line for each in self._living if not each.line.closed]
        ready = wait([self._bell, *lines, *(each.process.sentinel for each in self._living)], seconds)
        if self._bell in ready:
            os.read(self._bell, 4096)
        for each in self._living:
            if each.line in ready:
                try:
                    each.line.recv_bytes()
                    each.attempt, each.idle_since = None, time.monotonic()
                except EOFError, OSError:
                    each.line.close()
            elif not each.attempt and time.monotonic() - each.idle_since > _IDLE_SECONDS:
                each.line.close()  # which dismisses it

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ringer, b".")

    def reap(self) -> dict[Attempt, int]:
        """The attempts whose process has ended, with its exit status."""
        ended = [each for each in self._living if each.process.exitcode is not None]
        self._living = [each for each in self._living if each not in ended]
        for each in ended:
            each.line.close()
            if each.process.exitcode:
                _kill_group(each)  # what it has started must not work beside its successor
        return {each.attempt: each.process.exitcode or 0 for each in ended if each.attempt}

    def kill(self, attempt: Attempt) -> None:
        for each in self._living:
            if each.attempt == attempt:
                _kill_group(each)

    def stop(self, seconds: float) -> None:
        """At a chunk boundary, or else after this long."""
        deadline = time.monotonic() + seconds
        for each in self._living:
            each.line.close()
            each.process.terminate()
        for each in self._living:
            each.process.join(max(deadline - time.monotonic(), 0))
            if each.process.exitcode is None:
                _kill_group(each)
                each.process.join(5)


def _kill_group(leader: _Child) -> None:
    assert leader.process.pid
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader.process.pid, signal.SIGKILL)


def list_plugins(workspace: str) -> Listing:
    receiver, sender = _processes.Pipe(duplex=False)
    process = _processes.Process(target=_list, args=(workspace, sender))
    process.start()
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
        receiver.close()
        process.kill()
        process.join()


def look_at_sources(settings: Settings, stop: threading.Event, queues: list[str] | None) -> None:
    """In a child, so that the service never holds a bank's connection."""
    if settings.recheck_days:
        process = _processes.Process(target=_look, args=(msgspec.json.encode(settings), queues))
        process.start()
        while process.exitcode is None and not stop.is_set():
            process.join(0.2)
        process.kill()
        process.join()


def _look(settings: bytes, queues: list[str] | None) -> None:
    os.setpgid(0, 0)  # Ctrl-C is for the service
    child.look_at_sources(msgspec.json.decode(settings, type=Settings), queues)


def _list(workspace: str, sender: Connection) -> None:
    sender.send_bytes(msgspec.json.encode(child.listing(workspace)))


def _run(settings: bytes, line: Connection, step_id: int | None) -> None:
    child.serve(msgspec.json.decode(settings, type=Settings), line, step_id)
