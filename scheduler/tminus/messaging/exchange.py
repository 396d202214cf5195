"""The service's traffic with the broker, in threads of its own so that an outage holds up no fire."""

import threading
from collections.abc import Callable

from tminus.core.errors import Stopped, describe
from tminus.core.logs import log
from tminus.messaging import gateway
from tminus.messaging.relay import relay
from tminus.runners.listing import Listing
from tminus.store.repository import Repository

_PAUSE_SECONDS = 0.5


def start(repository: Repository, listing: Callable[[], Listing]) -> None:
    def listen() -> None:
        if repository.settings.messaging.launch_queue:
            gateway.listen(repository, listing)

    for what, work in (("send messages", lambda: relay(repository)), ("take launch messages", listen)):
        threading.Thread(target=_keep_at, args=(repository, what, work), daemon=True).start()


def _keep_at(repository: Repository, what: str, work: Callable[[], None]) -> None:
    told = None
    while not repository.stop.wait(_PAUSE_SECONDS):
        try:
            work()
            told = None
        except Stopped:
            return
        except Exception as error:  # this thread must outlive any message
            if (reason := describe(error)) != told:
                log.error(f"cannot {what}, and will try again", reason=(told := reason))
