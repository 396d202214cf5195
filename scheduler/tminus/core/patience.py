"""Back-off for outages, and the stop signal that cuts it short."""

import threading
import time

from tminus.core.errors import Outage, Stopped
from tminus.core.logs import log

# A server that has never answered is more likely mistyped than down, and someone is waiting.
FIRST_CONTACT_SECONDS = 8.0


class Patience:
    """Waits longer and longer, until one outage has lasted `seconds`."""

    def __init__(self, seconds: float, stop: threading.Event) -> None:
        self.seconds = seconds
        self._stop = stop
        self.reset()

    def reset(self) -> None:
        """There was progress: the next outage is a new one."""
        self._since: float | None = None
        self._pause = 0.0

    def wait(self, problem: str) -> None:
        if self._since is None:
            self._since = time.monotonic()  # a stale connection mends at once, so try again at once
            return
        waited = time.monotonic() - self._since
        if waited >= self.seconds:
            outage = Outage(f"{problem} (tried for {waited:.0f} s)")
            outage.waited_out = True
            raise outage
        if not self._pause:
            log.warning("retrying", problem=problem, for_seconds=self.seconds)
        self._pause = min(self._pause * 2 or 0.1, 5.0)
        if self._stop.wait(min(self._pause, self.seconds - waited)):
            raise Stopped(f"stopped during an outage: {problem}")
