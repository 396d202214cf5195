"""A service and its workers, each with a folder of its own. They share a database, a broker and the bank."""

import json
import os
import shutil
import signal
from contextlib import ExitStack, closing, suppress

from tests.support.office import Office
from tests.support.workspace import wait_until


class Cluster(ExitStack):
    def __init__(self, nursery, folder, url, broker, **settings):
        super().__init__()
        self.broker, self.workers, self._nursery, self._folder = broker, [], nursery, folder
        self.office = self.enter_context(closing(Office(nursery, folder / "service", url)))
        self.office.settings |= {"TMINUS_BROKER_URL": broker.url, **settings}

    def add_worker(self, *arguments):
        """With the service's plugins as they are now. `office.process` is the worker."""
        folder = self._folder / f"worker{len(self.workers)}"
        office = self.enter_context(closing(Office(self._nursery, folder, self.office.url)))
        office.settings = self.office.settings
        for name in ("jobs", "handlers"):
            if (self.office.folder / name).exists():
                shutil.copytree(self.office.folder / name, folder / name, dirs_exist_ok=True)
        office.process = process = office.start("worker", *arguments)
        self.callback(self.signal_machine, office, signal.SIGKILL)
        self.workers.append(office)
        wait_until(lambda: process.poll() is not None or '"working"' in process.output["stderr"])
        assert process.status is None, process.output["stderr"]
        return office

    def pids_of(self, worker):
        """Its own, and those of its children that hold a lease."""
        return [
            pid
            for pid, lock in self.office.query("SELECT pid, lock_file FROM tminus_owner")
            if lock.startswith(f"{worker.folder}/") and _works_in(pid, worker.folder)
        ]

    def signal_machine(self, worker, number, pids=None):
        for pid in (pids := pids or self.pids_of(worker)):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        return pids

    def status(self):
        return json.loads(self.office.tminus("status", "--json"))

    def story(self):
        """The end of each log. It also keeps the pipes from filling."""
        offices = (self.office, *self.workers)
        children = [child for office in offices for child in office._children if child.poll() or True]
        return "\n".join(f"{child.arguments}\n{child.output['stderr'][-2500:]}" for child in children)


def _works_in(pid, folder):
    """So that a number that has gone to another process is left alone."""
    with suppress(OSError):
        return os.path.samefile(f"/proc/{pid}/cwd", folder)  # noqa: PTH121
    return False
