"""Marks what was made from a date's rows once those have changed."""

import shlex
from datetime import UTC, date, datetime
from typing import Any

from sqlalchemy import Connection, exists, select, update

from tminus.core.logs import log
from tminus.core.status import State
from tminus.store import outbox
from tminus.store.duties import Outcome, same_duty
from tminus.store.tables import duty, execution, run

_HAS_READ = (State.RUNNING, State.FAILED, State.RETRYING, State.STOPPED, State.INTERRUPTED, State.KILLED)


def instance_changed(connection: Connection, instance_id: int, how: str) -> None:
    """Whichever way it was changed, this reaches the handlers that have launched it."""
    launchers = select(run.c.name, run.c.business_date, run.c.member).distinct()
    launchers = launchers.where(run.c.id == execution.c.run_id, execution.c.job_instance_id == instance_id)
    for name, day, member in connection.execute(launchers).all():
        date_changed(connection, name, day, member, how, datetime.now(UTC))


def date_changed(
    connection: Connection, name: str, day: date | None, member: str, how: str, now: datetime
) -> None:
    has_read = exists().where(same_duty(run, duty.c), run.c.state.in_(_HAS_READ))
    made = select(duty).where(duty.c.business_date == day, (duty.c.outcome == Outcome.DONE) | has_read)
    candidates = [row for row in connection.execute(made) if row.needs]
    reason, changed, marked = f"{name} {day} {how}", [(name, member)], list[Any]()
    for upstream, its_member in changed:
        dependents = [row for row in candidates if upstream in row.needs]
        theirs = {row.name for row in dependents if is_account(its_member) and row.member == its_member}
        for row in dependents:
            if row.name not in theirs or row.member == its_member:
                candidates.remove(row)
                marked.append(row)
                changed += [(row.name, row.member)] * ((row.name, row.member) not in changed)
                connection.execute(
                    update(duty).where(same_duty(duty, row)).values(stale=reason, stale_at=now)
                )
    if news := list(dict.fromkeys(row.name for row in marked if not row.stale)):
        commands = [
            renewal(each, day, reason, [row.member for row in marked if row.name == each]) for each in news
        ]
        title = f"{', '.join(news)} {day} {'is' if len(news) == 1 else 'are'} stale: {reason}"
        outbox.add(connection, f"{name} {day}", outbox.Kind.STALE, title, commands, now)
        log.warning(title, run_again="; ".join(commands))


def renewal(name: str, day: date | None, reason: str, members: list[str]) -> str:
    """The command that makes a stale date fresh."""
    only = member_options(members[0]) if len(set(members)) == 1 else ""
    return f"tminus run {name} --date {day}{only} --reload --reason {shlex.quote(reason)}"


def is_account(member: str) -> bool:
    return member.startswith("account=")


def member_options(member: str) -> str:
    """How a command names an account or a shard."""
    pairs = [member] if is_account(member) else member.split()
    return "".join(f" -p {shlex.quote(pair)}" for pair in pairs)
