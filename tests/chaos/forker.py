"""The nursery's process. It answers one line of JSON with another, and must stay free of threads."""

import gc
import importlib
import json
import os
import pkgutil
import signal
import sys
from contextlib import suppress

import tminus
from tests.chaos import child

_LIBRARIES = ("paramiko", "pyarrow.compute", "pyarrow.csv", "alembic.migration", "alembic.operations")
_STREAMS = ("stdout", "stderr", "notes")  # pipes, which a full disk leaves alone
_children = {}  # an id stays here until its process is reaped, so it can never be another's


def start(**options):
    pipes = {name: os.pipe() for name in _STREAMS}
    if not (pid := os.fork()):
        try:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(pipes["stdout"][1], 1)
            os.dup2(pipes["stderr"][1], 2)
            os._exit(child.run(pipes["notes"][1], **options))
        finally:
            os._exit(70)
    for reading, writing in pipes.values():
        os.set_blocking(reading, False)
        os.close(writing)
    _children[pid] = {name: reading for name, (reading, _) in pipes.items()}
    return pid


def poll(pid):
    changed, status = os.waitpid(pid, os.WNOHANG | os.WUNTRACED)
    output = {name: _drain(pipe) for name, pipe in _children[pid].items()}
    if not changed or os.WIFSTOPPED(status):
        return None, bool(changed), output
    for pipe in _children.pop(pid).values():
        os.close(pipe)
    return os.waitstatus_to_exitcode(status), False, output


def send(pid, name):
    if pid in _children:
        os.kill(pid, signal.Signals[name])


def _drain(pipe):
    data = b""
    with suppress(BlockingIOError):
        while more := os.read(pipe, 1 << 16):
            data += more
    return data.decode(errors="replace")


def _import_everything():
    ours = [module.name for module in pkgutil.walk_packages(tminus.__path__, "tminus.")]
    for name in (*_LIBRARIES, *ours):
        if "__main__" not in name and ".migrations" not in name:
            importlib.import_module(name)
    gc.freeze()  # or each child's collector would copy every page


def main():
    _import_everything()
    try:
        for line in sys.stdin:
            verb, values = json.loads(line)
            print(json.dumps({"start": start, "poll": poll, "send": send}[verb](**values)), flush=True)
    finally:
        for pid in _children:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
