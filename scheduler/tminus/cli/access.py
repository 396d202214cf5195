"""user and audit."""

import sys
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from typer import Argument, Option, Typer, prompt

from tminus.cli import completion
from tminus.cli.options import AnyName, AsJson, Date
from tminus.cli.workspace import open_desk
from tminus.core.errors import suggest
lazy from tminus.cli.output import cell, plugins_muted, print_json, print_table, say
lazy from tminus.core.logs import log
lazy from tminus.operations import records, users
lazy from tminus.operations.access import ALL, Role
lazy from tminus.operations.desk import Desk

user = Typer(help="The console's users, their roles and their tokens.", no_args_is_help=True)
Name = Annotated[str, Argument(metavar="NAME", autocompletion=completion.users)]
On = Annotated[
    list[str] | None,
    Option(
        "--on",
        metavar="PATTERN",
        autocompletion=completion.names,
        help="A handler, or a pattern as in 'wechat_*'; the default is all.",
    ),
]


@user.command()
def add(
    name: Annotated[str, Argument(metavar="NAME")],
    role: Annotated[Literal["viewer", "operator", "admin"], Option()] = "viewer",
    on: On = None,
) -> None:
    """Add a user. The password is asked for, or read from stdin."""
    with open_desk() as desk:
        users.add(desk, name, _password(), Role(role), on or [ALL])
        _warn_of_slips(desk, on)
    say(f"{name} is {role} on {', '.join(on or ['all handlers'])}")


@user.command()
def grant(name: Name, role: Literal["viewer", "operator", "admin", "none"], on: On = None) -> None:
    """Give a role on some handlers; none takes that grant away."""
    with open_desk() as desk:
        users.set_role(desk, name, None if role == "none" else Role(role), on or [ALL])
        _warn_of_slips(desk, on)
        say(f"{name} is {_roles(users.listed(desk.repository.db, name)[0]['roles'])}")


@user.command()
def password(name: Name) -> None:
    """Set a new password, and end the user's logins."""
    with open_desk() as desk:
        users.set_password(desk, name, _password())
    say(f"{name} has a new password")


@user.command()
def token(
    name: Name,
    days: Annotated[int, Option(min=1, max=3660)] = 90,
    label: Annotated[str, Option(metavar="TEXT", help="What it is for.")] = "",
    as_json: AsJson = False,
) -> None:
    """Print a new API token, with the user's roles. It is shown only now."""
    with open_desk() as desk:
        secret = users.issue(desk, name, users.TokenKind.API, timedelta(days), label)
    print_json({"token": secret}) if as_json else say(secret)


@user.command()
def revoke(name: Name, id: Annotated[str | None, Argument(metavar="[ID]")] = None) -> None:
    """End one login or token, or all of the user's."""
    with open_desk() as desk:
        say(f"revoked {users.revoke(desk, name, id)}")


@user.command()
def remove(name: Name) -> None:
    """Remove a user, with all logins and tokens."""
    with open_desk() as desk:
        users.remove(desk, name)
    say(f"{name} is removed")


@user.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users, with their roles, logins and tokens."""
    with open_desk() as desk:
        found = users.listed(desk.repository.db)
    if as_json:
        return print_json(found)
    for each in found:
        say(f"{each['name']}: {_roles(each['roles'])}")
        for own in each["tokens"]:
            say(f"  {own['kind']} {own['id']}, until {cell(own['expires_at'])}  {own['label']}")
    return None if found else say("there is no user; add one: tminus user add NAME --role admin")


def audit(
    name: AnyName = None,
    date: Date = None,
    limit: Annotated[int, Option(min=1, max=1_000_000)] = 50,
    as_json: AsJson = False,
) -> None:
    """Show who did what to which date, the latest first."""
    with open_desk() as desk, plugins_muted():
        lines = records.trail(desk, records.filter_of(desk, name, date, None, limit))
    if as_json:
        print_json(lines)
    else:
        keys = ("done_at", "done_by", "action", "name", "business_date", "detail")
        print_table(
            ("when", "who", "action", "name", "date", ""), [[line[n] for n in keys] for line in lines]
        )


def _warn_of_slips(desk: Desk, patterns: list[str] | None) -> None:
    for pattern in set(patterns or ()) - {ALL}:
        with plugins_muted():
            known = desk.plugins.names
        if not any(fnmatchcase(name, pattern) for name in known):
            log.warning(f"no handler or job matches {pattern!r} yet; {suggest(pattern, known)}")


def _roles(grants: dict[str, str]) -> str:
    return ", ".join(f"{role} on {pattern}" for pattern, role in grants.items()) or "without a role"


def _password() -> str:
    if sys.stdin.isatty():
        return str(prompt("Password", hide_input=True, confirmation_prompt=True))
    return sys.stdin.readline().rstrip("\r\n")
