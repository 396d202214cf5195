"""The parent's end of a worker process."""

import json
import os
import re
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

import msgspec
from structlog.contextvars import get_contextvars

from tminus.batch.context import JobContext, Watcher
from tminus.batch.job import Job
from tminus.batch.partitions import worker
from tminus.batch.partitions.worker import STOP, Brief, Ended, Home, Progress
from tminus.batch.step_run import Partition
from tminus.batch.steps import PartitionedStep
from tminus.core.changes import Changes
from tminus.core.errors import Stopped, TminusError
from tminus.core.parameters import as_text
from tminus.store.executions import Ending

_LOOK_SECONDS = 0.1
_EXIT_SECONDS = 10
_GUARD = re.compile(rb"""^if __name__ == ["']__main__["']""", re.MULTILINE)
_decode = msgspec.json.Decoder(Progress | Ended).decode


def home_of(job: Job) -> Home | None:
    """A module that holds the job. A script will do, unless importing it would launch the job again."""
    modules = (dict(getattr(module, "__dict__", {})) for module in list(sys.modules.values()))
    for members in sorted(modules, key=lambda members: members.get("__name__") == "__main__"):
        attribute = next((attribute for attribute, value in members.items() if value is job), None)
        if not attribute or not (file := Path(members.get("__file__") or "")).is_file():
            continue
        if (name := members["__name__"]) != "__main__":
            if not getattr(members.get("__spec__"), "_initializing", False):
                return Home(name, str(file), attribute)
        elif (guard := _GUARD.search(source := file.read_bytes())) and re.search(
            rb"^%b\b" % attribute.encode(), source[: guard.start()], re.MULTILINE
        ):
            return Home(name, str(file), attribute)
    return None


def brief_of(step: PartitionedStep, job: JobContext, home: Home) -> Brief:
    execution = job.execution
    assert execution
    return Brief(
        home,
        step.name,
        {name: as_text(value) for name, value in job.parameters.items() if value is not None},
        execution.cause,
        (execution.id, execution.instance_id, execution.epoch),
        job.options.reload,
        json.loads(json.dumps(get_contextvars(), default=str)),
    )


def close_lost(job: JobContext, partition: Partition, why: str) -> Ended:
    """For a partition whose process is gone."""
    ended = Ended.by(TminusError(why))
    ending = Ending(ended.status, ended.exit_code, ended.message)
    job.steps.end(partition.name, job.steps.start(partition.name), ending, 0, {}, Changes())
    return ended


class Process:
    """Starts with its first partition, and again if one kills it."""

    def __init__(self, job: JobContext, brief: Brief) -> None:
        self._job, self._brief = job, (brief, job.repository.settings, job.repository.token)
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Process:
        return self

    def __exit__(self, *_error: object) -> None:
        self._end()

    def __call__(self, partition: Partition, watcher: Watcher) -> Ended:
        try:
            self._start()
            self._line.send_bytes(msgspec.json.encode(partition))
            while not isinstance(message := self._next_message(), Ended):
                watcher.progress(message.step, message.counts, None)
        except EOFError, ConnectionError:
            return close_lost(self._job, partition, f"its process ended with status {self._end()}")
        return message

    def _next_message(self) -> Progress | Ended:
        while True:
            try:
                self._job.check()
            except Stopped:
                self._line.send_bytes(STOP)
            if self._line.poll(_LOOK_SECONDS):
                message: Progress | Ended = _decode(self._line.recv_bytes())
                return message

    def _start(self) -> None:
        if self._child:
            return
        self._line, theirs = Pipe()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", worker.__name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=sys.__stderr__,  # what a plugin prints is not a result
                pass_fds=[theirs.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
                start_new_session=True,  # Ctrl-C goes to the parent alone
            )
        self._line.send_bytes(msgspec.json.encode(self._brief))

    def _end(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(OSError, subprocess.TimeoutExpired):
            self._line.send_bytes(b"")
            child.wait(_EXIT_SECONDS)
        self._line.close()
        child.kill()
        return child.wait()
