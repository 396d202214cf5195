"""For a process that never imports the plugins: stand-ins, and a child for what needs the real ones."""

import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NoReturn

import msgspec

from tminus.core.errors import Refused, TminusError, UsageError, cause_of, describe, nearest
from tminus.core.process import prepare_process
from tminus.core.settings import Settings
from tminus.operations.access import Access, NotFound
from tminus.operations.desk import Desk
from tminus.runners.listing import Listing
from tminus.schedule.handlers import Handler
from tminus.store.repository import Repository
from tminus.workspace.plugins import Plugins

_MOST_SECONDS, _LOOK_SECONDS = 600, 0.2


class _ListedPlugins(Plugins):
    """Its handlers have their schedules, and cannot be called."""

    def __init__(self, folder: Path, listing: Listing, access: Access) -> None:
        super().__init__(folder, broken=dict(zip(listing.problems, listing.problems, strict=True)))
        self.parameter_names, self._access = listing.parameter_names, access
        self.handlers = {
            name: Handler(name, _refuse, schedule) for name, schedule in listing.runnable.items()
        }

    def handler(self, name: str) -> Handler:
        if name not in self.handlers:
            hint = nearest(name, filter(self._access.allows, self.handlers))
            raise NotFound(f"the workspace has no handler or job {name!r} that can be imported{hint}")
        return self.handlers[name]


def listed_desk(repository: Repository, listing: Listing, user: str, access: Access) -> Desk:
    desk = Desk(repository, user, access=access)
    desk.plugins = _ListedPlugins(Path(repository.settings.workspace), listing, access)
    return desk


def _refuse(*_arguments: object) -> NoReturn:
    raise TminusError("the service runs handlers only in its children")


def in_a_child[Result](
    desk: Desk, operation: Callable[..., Result], *arguments: object, seconds: float | None = None
) -> Result:
    """It is killed after `seconds`, or when the service stops, which is as safe as any crash."""
    seconds = seconds or _MOST_SECONDS
    deadline = time.monotonic() + seconds
    settings = msgspec.json.encode(desk.repository.settings)
    try:
        with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
            work = pool.submit(_carry_out, settings, desk.user, operation, *arguments)
            while wait([work], _LOOK_SECONDS).not_done:
                if (is_late := time.monotonic() > deadline) or desk.repository.stop.is_set():
                    pool.kill_workers()
                    why = f"it took over {seconds:g} s" if is_late else "the service is stopping"
                    raise Refused(f"this was ended, as {why}; use the command, which has no limit")
            result: Result = work.result()
    except BrokenProcessPool:
        raise TminusError("the process that did this has died") from None
    except UsageError as error:  # its hint may name any handler
        raise UsageError(str(error) if desk.access.allows_all() else cause_of(error)) from None
    return result


def _carry_out(settings: bytes, user: str, operation: Callable[..., Any], *arguments: object) -> Any:
    prepare_process()
    try:
        with Repository(msgspec.json.decode(settings, type=Settings)) as repository:
            return operation(Desk(repository, user), *arguments)
    except TminusError as error:  # not every kind can be pickled
        kind = next(kind for kind in (UsageError, Refused, TminusError) if isinstance(error, kind))
        raise kind(describe(error)) from None
