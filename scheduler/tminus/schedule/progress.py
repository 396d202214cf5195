"""How far a handler has got with a date, in the words that status and alerts share."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection

from tminus.core.errors import AlreadyComplete
from tminus.core.status import State
from tminus.schedule.policy import label_of
from tminus.store import runs
from tminus.store.duties import Outcome
from tminus.store.staleness import is_account, member_options

_MOST_NAMED = 20


def latest_runs(connection: Connection, which: ColumnElement[bool]) -> dict[tuple[str, str], Any]:
    return most_telling(runs.find(connection, which))


def most_telling(rows: Sequence[Any]) -> dict[tuple[str, str], Any]:
    """Of one handler's runs, by slot and member: one that is at work, or will be, before one that was."""

    def weight(row: Any) -> tuple[bool, bool, bool]:
        return row.state == State.RUNNING, row.not_before is not None, row.state != State.REFUSED

    return {(row.slot, row.member): row for row in sorted(rows, key=weight)}


def progress_of(duties: Sequence[Any]) -> str:
    undone = sorted(label_of(row.member) for row in duties if row.outcome != Outcome.DONE)
    kind = "accounts" if is_account(duties[0].member) else "shards"
    return progress(len(duties) - len(undone), len(duties), kind, undone)


def progress(done: int, total: int, kind: str, undone: Sequence[str]) -> str:
    more = f" and {total - done - _MOST_NAMED:,} more" * (total - done > _MOST_NAMED)
    return (
        f"{done:,} of {total:,} {kind} done"
        + f"; not done: {', '.join(undone[:_MOST_NAMED])}{more}" * bool(undone)
    )


def subject_of(row: Any) -> str:
    return " ".join(filter(None, (row.name, row.slot, label_of(row.member))))


def already_done(row: Any) -> AlreadyComplete:
    return AlreadyComplete(f"{subject_of(row)} is done; to run it again, add --reload --reason TEXT")


def command_for(verb: str, row: Any) -> str:
    day = f" --date {row.business_date}" if row.business_date else ""
    at = (
        f" --at {row.slot}" if verb in ("run", "trigger") and row.slot != str(row.business_date or "") else ""
    )
    return f"tminus {verb} {row.name}{at or day}{member_options(row.member)}"
