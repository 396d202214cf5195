"""The service's child processes. They fork from a process that has the libraries loaded, but no plugin."""

import multiprocessing
import os
import signal
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

import msgspec

from tminus.core.errors import TminusError
from tminus.core.settings import Settings
from tminus.runners.listing import Listing
lazy from tminus.runners import child

_LISTING_SECONDS = 120
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(["tminus.runners.preload"])

Attempt = tuple[int, int]  # a run's id, and which attempt at it


class Children:
    def __init__(self) -> None:
        self._living: dict[Attempt, BaseProcess] = {}
        self._bell, self._ringer = os.pipe()
        os.set_blocking(self._ringer, False)

    @property
    def attempts(self) -> list[Attempt]:
        return list(self._living)

    def start(self, settings: Settings, row: Any, module: str | None) -> None:
        if (attempt := (row.id, row.attempts)) not in self._living:
            process = _processes.Process(target=_run, args=(msgspec.json.encode(settings), *attempt, module))
            process.start()
            self._living[attempt] = process

    def wait(self, seconds: float) -> None:
        """Until one ends, or `wake` is called."""
        if self._bell in wait([self._bell, *(each.sentinel for each in self._living.values())], seconds):
            os.read(self._bell, 4096)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._ringer, b".")

    def reap(self) -> Iterator[tuple[Attempt, int]]:
        """With the exit status of each that has ended."""
        for attempt, process in list(self._living.items()):
            if (status := process.exitcode) is not None:
                if status:
                    self.kill(attempt)  # what it has started must not work beside its successor
                del self._living[attempt]
                yield attempt, status

    def kill(self, attempt: Attempt) -> None:
        if (process := self._living.get(attempt)) and process.pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)

    def stop(self, seconds: float) -> None:
        """At a chunk boundary, or else after this long."""
        deadline = time.monotonic() + seconds
        for process in self._living.values():
            process.terminate()
        for attempt, process in self._living.items():
            process.join(max(deadline - time.monotonic(), 0))
            if process.exitcode is None:
                self.kill(attempt)
                process.join(5)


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


def _list(workspace: str, sender: Connection) -> None:
    sender.send_bytes(msgspec.json.encode(child.listing(workspace)))


def _run(settings: bytes, run_id: int, attempt: int, module: str | None) -> None:
    child.run(msgspec.json.decode(settings, type=Settings), run_id, attempt, module)
