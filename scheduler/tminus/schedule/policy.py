"""Schedule: a handler's timing, and how the service treats its runs."""

from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta
from typing import Literal

from tminus.core.parameters import ACCOUNT, SHARD
from tminus.schedule.timing import Timing
from tminus.store.runs import Request
from tminus.store.staleness import is_account

CatchUp = Literal["all", "latest", "skip"]
Block = Literal["serial", "discard", "cover"]
DEFAULT_QUEUE = "default"
_LONGEST_RETRY_DELAY = 3600


@dataclass(frozen=True)
class Schedule(Timing):
    """Durations are in seconds. It is stored as JSON, so a new field needs a default."""

    deadline: time | None = None
    catch_up: CatchUp = "all"
    strict_order: bool = False
    after: tuple[str, ...] = ()
    accounts: tuple[str, ...] = ()
    shards: int = 0
    parameters: dict[str, str] = field(default_factory=dict)
    poll: float = 60
    give_up_after: float | None = None
    give_up_at: time | None = None
    timeout: float | None = None
    retries: int = 0
    retry_delay: float = 60
    block: Block = "serial"
    queue: str = DEFAULT_QUEUE  # of the workers that may run it
    paused: str | None = None  # why, if it begins paused
    alert_to: tuple[str, ...] = ()
    is_a_job: bool = False  # it only stands in for a job that has no handler

    def due_by(self, planned_at: datetime) -> datetime | None:
        return self.next_showing(self.deadline, planned_at) if self.deadline else None

    def give_up_by(self, began: datetime) -> datetime:
        if self.give_up_at:
            return self.next_showing(self.give_up_at, began)
        return began + timedelta(seconds=self.give_up_after or (3600 if self.is_by_time else 86_400))

    def retry_after(self, failures: int) -> timedelta:
        doubled = self.retry_delay * 2 ** min(failures - 1, 20)
        return timedelta(seconds=min(doubled, max(self.retry_delay, _LONGEST_RETRY_DELAY)))

    @property
    def members(self) -> list[str]:
        """Each names its parameters, as `-p` would."""
        index, total = (parameter.name for parameter in SHARD)
        shards = [f"{index}={number} {total}={self.shards}" for number in range(self.shards)]
        return [f"{ACCOUNT.name}={account}" for account in self.accounts] or shards or [""]

    def members_given(self, known: list[str]) -> list[str]:
        """A date that has begun keeps its way of being divided: another would load its rows twice."""
        if self.accounts and all(map(is_account, known)):
            return list(dict.fromkeys([*self.members, *known]))
        return known or self.members

    def request(self, name: str, day: date | None, planned_at: datetime, by: str, member: str) -> Request:
        slot, parameters = self.slot(day, planned_at), parameters_of(member)
        return Request(
            name, day, planned_at, by, parameters, is_a_job=self.is_a_job, slot=slot, member=member
        )


def parameters_of(member: str) -> dict[str, str]:
    pairs = [member] if is_account(member) else member.split()
    return {name: value for name, _, value in (pair.partition("=") for pair in pairs)}


def label_of(member: str) -> str:
    """As a person would call it."""
    return "/".join(parameters_of(member).values())
