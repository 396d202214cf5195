"""Times a command and takes its peak memory."""

import os
import subprocess
import sys
from dataclasses import dataclass

# A process inherits its parent's peak memory, so a bare interpreter stands between us and the command.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", os.waitstatus_to_exitcode(status), time.perf_counter() - start, usage.ru_maxrss)
"""
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class BenchError(Exception):
    """A load failed or was wrong, so its time means nothing."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float  # of the largest process

    def __add__(self, later):
        return Timing(self.seconds + later.seconds, max(self.megabytes, later.megabytes))


def measure(command, expect=0, **options):
    os.sync()  # or this command would pay for the writes of the one before
    launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, *command]
    done = subprocess.run(launch, stdin=subprocess.DEVNULL, capture_output=True, text=True, **options)
    if done.returncode:
        raise BenchError(f"{command[0]} did not start: {done.stderr.splitlines()[-1]}")
    status, seconds, peak = done.stdout.splitlines()[-1].split()
    if int(status) != expect:
        raise BenchError(f"{command[0]} ended with status {status}, not {expect}:\n{done.stderr[-3000:]}")
    return Timing(float(seconds), int(peak) * _RSS_UNIT / 1e6)
