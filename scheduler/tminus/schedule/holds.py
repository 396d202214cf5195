"""What a run must wait for: other handlers' same date, and under strict order its own earlier dates."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from graphlib import CycleError, TopologicalSorter
from typing import Any

from sqlalchemy import Connection, select, update

from tminus.core.errors import suggest
from tminus.core.status import State
from tminus.schedule.policy import Schedule
from tminus.store import duties
from tminus.store.duties import Outcome
from tminus.store.runs import Request
from tminus.store.staleness import is_account, member_options
from tminus.store.tables import duty, run


def reason_to_hold(connection: Connection, request: Request, schedule: Schedule) -> str | None:
    if request.force:
        return None
    day, member = request.business_date, request.member
    for name in schedule.after:
        done = duties.done_by_member(connection, name, day)
        is_paired = is_account(member) and member in done
        if not (done[member] if is_paired else done and all(done.values())):
            command = f"tminus run {name} --date {day}{member_options(member) * is_paired}"
            return f"it waits for {name} {day}; to complete that: {command}"
    if schedule.strict_order:
        earlier = select(duty.c.business_date).filter_by(
            name=request.name, member=member, outcome=Outcome.OPEN
        )
        earlier = earlier.where(duty.c.is_fired, duty.c.slot < request.slot).order_by(duty.c.slot).limit(1)
        if first := connection.scalar(earlier):
            which = f"{request.name} --date {first}{member_options(member)}"
            cures = f"tminus run {which}, or tminus abandon {which}"
            return f"it waits for {first}, in strict order; to go on: {cures}"
    return None


def release(connection: Connection, closed: Any, now: datetime) -> None:
    """Have the service look again at the runs that this duty may have held."""
    held = run.c.state == State.HELD
    is_related = (run.c.business_date == closed.business_date) | (run.c.name == closed.name)
    if connection.scalar(select(run.c.id).where(held, is_related).limit(1)):
        is_whole = all(duties.done_by_member(connection, closed.name, closed.business_date).values())
        theirs = [] if is_whole else [run.c.member == closed.member]
        woken = update(run).where(held, is_related, run.c.not_before > now, *theirs)
        connection.execute(woken.values(not_before=run.c.planned_at))


def impossible(needs: Mapping[str, Sequence[str]], known: set[str]) -> dict[str, str]:
    """By handler, why its dependencies can never be met."""
    problems = {
        name: f"the handler {name!r} comes after {other!r}, which is no handler; {suggest(other, known)}"
        for name, others in needs.items()
        for other in others
        if other not in known
    }
    while True:
        try:
            TopologicalSorter({name: needs[name] for name in needs if name not in problems}).prepare()
        except CycleError as error:
            cycle = error.args[1]
            problems |= dict.fromkeys(
                cycle, f"handlers wait for each other: {' -> '.join(cycle)}; drop one after="
            )
        else:
            return problems
