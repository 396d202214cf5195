"""Starts `tminus` processes by forking one that has already imported everything.

Imports are most of the time of a small load. The harness cannot fork itself, as it has threads and
database connections.
"""

import json
import subprocess
import sys
import time
from dataclasses import dataclass, field

from tests.support.server import ROOT
from tests.support.workspace import environment

_PATIENCE_SECONDS = 90


class Hung(Exception):
    """A process neither ended nor paused."""


class Nursery:
    """Use it in a `with`: no child outlives it."""

    def __enter__(self):
        self._process = subprocess.Popen(
            [sys.executable, "-m", "tests.chaos.forker"],
            cwd=ROOT,
            env=environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        return self

    def __exit__(self, *_error):
        self._process.communicate()

    def start(self, arguments, **options):
        """The options are those of `child.run`."""
        return Child(self, arguments, self.ask("start", arguments=arguments, **options))

    def ask(self, verb, **values):
        print(json.dumps([verb, values]), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


@dataclass
class Child:
    nursery: Nursery
    arguments: list
    pid: int
    status: int | None = None  # the exit status, or minus the signal
    paused: bool = False
    output: dict = field(default_factory=lambda: {"stdout": "", "stderr": "", "notes": ""})

    @property
    def notes(self):
        """What the child's trap has reported."""
        return self.output["notes"].split()

    def poll(self):
        if self.status is None:
            self.status, paused, output = self.nursery.ask("poll", pid=self.pid)
            self.paused = self.status is None and (self.paused or paused)
            self.output = {name: self.output[name] + text for name, text in output.items()}
        return self.status

    def wait(self, or_pause=False):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.poll() is None and not (or_pause and self.paused):
            if time.monotonic() > deadline:
                self.send("SIGUSR1")  # it prints its threads' stacks
                time.sleep(0.5)
                raise Hung(f"tminus {' '.join(self.arguments)} has not ended in {_PATIENCE_SECONDS} s")
            time.sleep(0.01)
        return self

    def send(self, signal):
        if self.status is None:
            self.nursery.ask("send", pid=self.pid, name=signal)
            self.paused = self.paused and signal != "SIGCONT"
        return self
