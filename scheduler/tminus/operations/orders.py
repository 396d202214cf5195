"""A run as a person asks for it, and the requests that it stands for."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from difflib import get_close_matches
from pathlib import Path

from tminus.core.errors import UsageError, suggest
from tminus.core.logs import log
from tminus.core.parameters import ACCOUNT, BUILT_IN, BUSINESS_DATE, SHARD
from tminus.operations.desk import Desk, checked_reason
from tminus.schedule.handlers import Handler
from tminus.schedule.policy import label_of, parameters_of
from tminus.store import duties
from tminus.store.runs import Request
from tminus.store.staleness import is_account
lazy from tminus.files.listing import checked_folder

_LONGEST_RANGE = 3660  # days
_SLIP = 0.8  # how like a declared name a slip of the pen is; "amount" and "account" are not


@dataclass(frozen=True)
class Order:
    name: str
    date: str | None = None
    first: str | None = None
    last: str | None = None
    parameters: dict[str, str] = field(default_factory=dict)
    reload: bool = False
    reason: str | None = None
    files: Path | None = None
    dry_run: bool = False
    force: bool = False
    at: str | None = None  # a fire's planned time, in place of a date


def requests_for(desk: Desk, order: Order, handler: Handler) -> Iterator[Request]:
    """One for each date and each account or shard."""
    reason = reason_for(order.reason, order.reload, order.dry_run)
    if BUSINESS_DATE.name in order.parameters:
        raise UsageError("give the date with --date")
    files, schedule = str(checked_folder(order.files)) if order.files else None, handler.schedule
    asked = {"reload": order.reload, "dry_run": order.dry_run, "force": order.force}
    for day, planned_at in _dates(desk, order, handler):
        members = _members(desk, order, handler, schedule.slot(day, planned_at))
        if files and len(members) > 1:
            raise UsageError(f"say whose files these are, as in -p {members[0].split(' shard_')[0]}")
        for member in members:
            request = schedule.request(order.name, day, planned_at, desk.user, member)
            parameters = order.parameters | request.parameters
            yield replace(request, parameters=parameters, reason=reason, files=files, **asked)  # type: ignore[arg-type]


def refuse_slips(desk: Desk, order: Order, handler: Handler) -> None:
    """Before a run is queued. A handler may read parameters that nothing declares, so those pass."""
    for limit in (each for each in BUILT_IN if each.name in order.parameters):
        limit.parse(order.parameters[limit.name])
    declared = desk.plugins.parameter_names
    known = {each.name for each in BUILT_IN} | handler.schedule.parameters.keys()
    if handler.is_a_job:
        known.update(declared[order.name])
    else:
        known.update(*declared.values(), (each.name for each in (ACCOUNT, *SHARD)))
    for name in sorted(order.parameters.keys() - known - {BUSINESS_DATE.name}):
        if (near := get_close_matches(name, known, cutoff=_SLIP)) or handler.is_a_job:
            raise UsageError(f"{order.name} has no parameter {name!r}; {suggest(name, near or known)}")


def reason_for(reason: str | None, reload: bool, dry_run: bool) -> str | None:
    return checked_reason(reason, "--reload" if reload and not dry_run else None)


def _members(desk: Desk, order: Order, handler: Handler, slot: str) -> list[str]:
    schedule = handler.schedule
    known = desk.repository.db.read(lambda connection: duties.members(connection, order.name, slot))
    possible = schedule.members_given(known)
    picked = matching(possible, order.parameters)
    if picked == possible:
        return known or possible  # an account that came later owes nothing for this date
    if not picked:
        is_by_account = is_account(possible[0])
        name = ACCOUNT.name if is_by_account else SHARD[0].name
        labels = [parameters_of(member)[name] for member in possible]
        hint = suggest(order.parameters.get(name, ""), labels)[:300]
        raise UsageError(
            f"{order.name} has no {name} {order.parameters.get(name, label_of(possible[0]))!r}; {hint}"
        )
    return picked


def matching(members: list[str], parameters: dict[str, str]) -> list[str]:
    """Those that `-p` picks out."""
    return [
        member
        for member in members
        if all(parameters.get(name, value) == value for name, value in parameters_of(member).items())
    ]


def _dates(desk: Desk, order: Order, handler: Handler) -> list[tuple[date | None, datetime]]:
    schedule, now = handler.schedule, datetime.now(UTC)
    if bool(order.first) != bool(order.last) or sum(map(bool, (order.date, order.first, order.at))) > 1:
        raise UsageError("give either --date, or both --from and --to, or --at")
    if order.date is None and not order.first:
        if handler.is_a_job and not order.at:
            return [(None, now)]  # a job says for itself if it needs a date
        planned_at = _time(order.at, handler, now) if order.at else schedule.latest_due(now)
        days = schedule.dates_of(planned_at) or [schedule.business_date(planned_at)]
        return [(day, planned_at) for day in days]
    first, last = (desk.date(order.name, text or order.date or "") for text in (order.first, order.last))
    if last > (today := schedule.day_of(now)):
        raise UsageError(f"{last} is in the future; it is {today} in {schedule.zone or 'this zone'}")
    if not 0 <= (last - first).days < _LONGEST_RANGE:
        raise UsageError(f"--from must not be after --to, nor more than {_LONGEST_RANGE} days before it")
    days = [first + timedelta(number) for number in range((last - first).days + 1)]
    if order.first and schedule.calendar and not schedule.cover_gaps:
        holidays = len(days) - len(days := list(filter(schedule.calendar.is_working_day, days)))
        if not days:
            raise UsageError(f"{schedule.calendar} has no working day from {first} to {last}")
        if holidays:
            log.warning(f"{holidays} dates are no working days; if they have files, set cover_gaps=True")
    return [(day, schedule.planned_for(day)) for day in days]


def _time(text: str, handler: Handler, now: datetime) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
        moment = (moment if moment.tzinfo else moment.replace(tzinfo=handler.schedule.tzinfo)).astimezone(UTC)
    except ValueError, OverflowError:
        raise UsageError(f"{text!r} is not a time; write 2027-01-03T02:30:00+08:00") from None
    if moment > now or moment.year < 1970:
        raise UsageError(f"{text} is in the future, or before 1970")
    if (fire := handler.schedule.latest(moment)) and fire.astimezone(UTC) != moment:
        raise UsageError(f"{handler.name} has no fire at {text}; the one before was at {fire.isoformat()}")
    return moment
