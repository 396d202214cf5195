"""What the shell offers. It must never show an error."""

from collections.abc import Callable, Iterable
from contextlib import redirect_stderr, redirect_stdout, suppress

lazy from msgspec.structs import replace

from tminus.cli.workspace import workspace_folder, workspace_settings
from tminus.core.errors import TminusError
from tminus.core.status import State
lazy from tminus.operations import previewing
lazy from tminus.operations.users import listed
lazy from tminus.store.repository import DEFAULT, Repository
lazy from tminus.workspace.plugins import load_plugins


def _quietly(find: Callable[[], Iterable[str]]) -> list[str]:
    with suppress(TminusError, OSError), redirect_stdout(None), redirect_stderr(None):
        return list(find())
    return []


def names() -> list[str]:
    return _quietly(lambda: load_plugins(workspace_folder()).names)


def layouts() -> list[str]:
    return _quietly(lambda: previewing.recipes(load_plugins(workspace_folder()), "utf-8"))


def states() -> list[str]:
    return list(map(str, State))


def users() -> list[str]:
    def find() -> list[str]:
        with Repository(replace(workspace_settings(), outage_seconds=0)) as repository:
            database = repository.unchecked_database(DEFAULT)  # which makes no table
            return [user["name"] for user in listed(database)]

    return _quietly(find)
