"""The faults. Each disturbs one attempt at a load, checks how it ended, and says whether it really struck."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from sqlalchemy.exc import OperationalError

from tests.chaos.site import Broken

DONE, FAILED, REFUSED, KILLED = 0, 1, 3, -signal.SIGKILL
_LEASE_SECONDS = 1
_FULL_SECONDS = 3


def expect(child, *statuses):
    if child.wait().status not in statuses:
        raise Broken(f"a process ended with status {child.status}, not {' or '.join(map(str, statuses))}")
    if "Traceback (most recent call last)" in child.output["stderr"]:
        raise Broken("a process printed a traceback")


def kill_at_random(load):
    child = load.start()
    time.sleep(load.random.uniform(0, load.seconds_left))
    expect(child.send("SIGKILL"), KILLED, *load.success)
    return child.status == KILLED


def kill_before_commit(load):
    return _kill(load, "before")


def kill_after_commit(load):
    return _kill(load, "after")


def _kill(load, side):
    child = load.start(load.trap("SIGKILL", side=side))
    expect(child, KILLED, *load.success)
    return child.status == KILLED


def terminate(load):
    child = load.start(load.trap("SIGTERM"))
    expect(child, FAILED, *load.success)
    return "struck" in child.notes


def lose_commit(load):
    return _disconnect(load, "before")


def lose_answer(load):
    return _disconnect(load, "after")


def _disconnect(load, side):
    child = load.start(load.trap("disconnect", side=side, on_server=True))
    expect(child, *load.success)
    return "struck" in child.notes


def restart_database(load):
    """The server goes, cleanly or not, while a commit is about to be sent to it."""
    child = load.start(load.trap("SIGSTOP", side="before", on_server=True)).wait(or_pause=True)
    if struck := child.paused:
        server = load.site.servers[0]  # a case has one at most
        server.stop(crash=load.random.random() < 0.7)
        child.send("SIGCONT")
        server.start()
    expect(child, *load.success)
    return struck


def cut_sftp(load):
    proxy = load.site.proxy
    cuts = proxy.cuts
    # Once the files are fetched, little more than the handshake and the listing is left to cut.
    proxy.cut_after(load.random.randrange(3000 if load.has_begun else load.size))
    expect(load.start(), *load.success)
    proxy.restore()
    return proxy.cuts > cuts


def fill_disk(load):
    """The disk of the workspace and the servers. MySQL waits for room, and PostgreSQL may end."""
    child = load.start(load.trap("SIGSTOP")).wait(or_pause=True)
    disk, struck = load.site.lab.disk, False
    if child.paused:
        with disk.full(but_for=load.random.randrange(load.size // 4)):
            deadline = time.monotonic() + _FULL_SECONDS
            child.send("SIGCONT")
            while child.poll() is None and time.monotonic() < deadline:
                time.sleep(0.01)
            struck = child.status == FAILED or (child.status is None and not disk.has_room)
        for server in load.site.servers:
            server.start()
    expect(child, FAILED, *load.success)
    return struck


def limit_files(load):
    """No file may grow past a limit. That strikes downloads and SQLite; a server's disk stays as it is."""
    if load.has_sqlite and (load.has_begun or load.random.random() < 0.8):
        trap = load.trap("limit_files", free_bytes=load.random.randrange(load.size))
    else:
        trap = load.trap("limit_files", commit=0, free_bytes=load.random.randrange(load.size // 5))
    child = load.start(trap)
    expect(child, FAILED, *load.success)
    return "struck" in child.notes


def race(load):
    children = [load.start() for _ in range(load.random.randint(2, 4))]
    for child in children:
        expect(child, DONE, REFUSED)
    winners = sum(child.status == DONE for child in children)
    # A reload that starts after another has ended is a new request.
    if (winners > 1 and not load.is_reload) or (not winners and REFUSED not in load.success):
        raise Broken(f"{winners} of {len(children)} racing launches ran")
    return 0 < winners < len(children)


def freeze(load):
    """A process stands still until it has been replaced, and then wakes up."""
    trap = load.trap("SIGSTOP", delay=load.random.choice([0, load.random.uniform(0, 0.02)]))
    frozen = load.start(trap, {"TMINUS_LEASE_SECONDS": str(_LEASE_SECONDS)}).wait(or_pause=True)
    if not frozen.paused:
        expect(frozen, *load.success)
        return False
    if load.has_sqlite:
        return _end_by_force(load, frozen)
    time.sleep(_LEASE_SECONDS + 0.1)
    # It wakes either in the middle of its successor's work, or after it.
    successor = load.start(load.trap("SIGSTOP") if load.random.random() < 0.7 else None).wait(or_pause=True)
    frozen.send("SIGCONT")
    if successor.paused:
        time.sleep(load.random.uniform(0, 0.1))
    # Frozen before it had started an execution, it may still win the date from a successor that has not.
    expect(successor.send("SIGCONT"), DONE, REFUSED)
    expect(frozen, DONE, FAILED, REFUSED)
    if successor.status == REFUSED and frozen.status == FAILED and not load.is_complete():
        raise Broken("a frozen process kept its successor out")
    return True


def _end_by_force(load, frozen):
    """On SQLite a frozen owner keeps its locks for as long as it lives."""
    try:
        is_owner = bool(load.site.open_executions()) and load.is_owned_by(frozen)
    except OperationalError:  # it has not made the tables yet
        is_owner = False
    if not is_owner:
        expect(frozen.send("SIGCONT"), *load.success)
        return False
    expect(load.site.start("stop", "--force"), DONE)
    expect(frozen.send("SIGCONT"), KILLED)
    return True


@dataclass(frozen=True)
class Fault:
    strike: Callable
    weight: float
    is_possible: Callable = lambda load: True


def _has_server(load):
    return bool(load.site.servers)


# Those that tminus rides out end their load, so they are rarer: a load should meet several faults.
FAULTS = {
    fault.strike.__name__: fault
    for fault in (
        Fault(kill_at_random, 6),
        Fault(kill_before_commit, 6),
        Fault(kill_after_commit, 6),
        Fault(terminate, 3),
        Fault(fill_disk, 3, lambda load: load.site.lab.disk is not None),
        Fault(limit_files, 2, lambda load: load.has_sqlite or not load.has_begun),
        Fault(freeze, 2.5),
        Fault(race, 1.5),
        Fault(lose_commit, 1, _has_server),
        Fault(lose_answer, 2.5, _has_server),
        Fault(restart_database, 1.5, _has_server),
        Fault(cut_sftp, 3, lambda load: load.site.proxy is not None),
    )
}
