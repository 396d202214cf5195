"""What every server here has: a temporary folder, a port on loopback, and a process that is always ended."""

import atexit
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

HOST = "127.0.0.1"
ROOT = Path(__file__).resolve().parents[2]
AS_ROOT = os.geteuid() == 0
_PATIENCE_SECONDS = 120


class MissingProgram(Exception):
    """The message says how to get it."""


def find_program(name, advice, folders=()):
    search = [*map(str, folders), os.environ.get("PATH", os.defpath), "/usr/sbin", "/usr/local/sbin"]
    if found := shutil.which(name, path=os.pathsep.join(search)):
        return Path(found)
    raise MissingProgram(f"{name} is missing; to get it: {advice}")


def free_port():
    """Below the range of outgoing connections, so that none takes it while its server is down."""
    while True:
        port = random.SystemRandom().randrange(15_000, 30_000)
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        return port


class Server:
    """Use it in a `with`. Between `stop()` and `start()` it keeps its port and its data."""

    host = HOST
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL
    place = None  # for its folder, if not the usual one
    account = None  # the `pwd` entry to run as, if not our own

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix=f"tminus-{type(self).__name__.lower()}-", dir=self.place))
        self._process = None
        atexit.register(self.close)
        try:
            if self.account:
                os.chown(self.folder, self.account.pw_uid, self.account.pw_gid)
            self._initialise()
            self.port = free_port()
            self.start()
            self._furnish()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_error):
        self.close()

    def start(self):
        """Returns once the server answers. Does nothing if it is running."""
        if self._process and self._process.poll() is None:
            return
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(self._command(), stdout=output, **self._process_options())
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text()[-3000:]}")
            time.sleep(0.02)

    def stop(self, crash=False):
        """With `crash`, the server gets no time to write anything, and must recover when it starts."""
        if self._process is None:
            return
        self._process.send_signal(self.crash_signal if crash else self.stop_signal)
        try:
            self._process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def close(self):
        atexit.unregister(self.close)
        self.stop(crash=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _run(self, *command):
        done = subprocess.run(command, stdout=subprocess.PIPE, text=True, **self._process_options())
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout[-3000:]}")

    def _process_options(self):
        options = {"cwd": self.folder, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
        if self.account:
            options |= {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        return options

    def _initialise(self):
        """Fill the folder, before the first start."""
        raise NotImplementedError

    def _command(self):
        raise NotImplementedError

    def _answers(self):
        raise NotImplementedError

    def _furnish(self):
        """Anything that needs the running server, after the first start."""
