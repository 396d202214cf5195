"""Copies Spring Batch's history: each execution once, into the instance that its date has here."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import partial

from sqlalchemy import Connection, insert, select

from tminus.core.accounting import Json
from tminus.core.errors import UsageError, cause_of, suggest
from tminus.core.names import check_name
from tminus.core.parameters import BUSINESS_DATE, BoundParameters, Parameter
from tminus.core.status import Status
from tminus.importers.source import Source
from tminus.importers.spring_history import OldExecution, business_date, executions
from tminus.importers.spring_records import Copy, status_of
from tminus.operations.desk import Desk
from tminus.store import runs
from tminus.store.checkpoints import digest
from tminus.store.moving_tables import imported

_UNDATED = Parameter("spring_instance", int)
_MOST_NAMED = 10


@dataclass(frozen=True)
class Wishes:
    date_parameter: str
    prefix: str = "BATCH_"
    zone: tzinfo | None = None  # of the Java process; None is this machine's
    jobs: dict[str, str] = field(default_factory=dict)  # new names by old
    parameters: dict[str, str] = field(default_factory=dict)


def import_history(desk: Desk, url: str, wishes: Wishes) -> Json:
    """Every execution is placed before the first is written, so a wrong option leaves nothing behind."""
    mapper, counts = _Mapper(desk, wishes), Counter[str]()
    with Source(desk.repository, url) as source:
        for some in executions(source, wishes.prefix, with_steps=False):
            for old in some:
                mapper.note(old)
        mapper.refuse_wrong_options()
        for some in executions(source, wishes.prefix, with_steps=True):
            counts += runs.in_turn(desk.repository, partial(_copy, desk, mapper, some))
    desk.record("import", None, None, f"{counts['imported']} executions from {source.address}")
    return {name: counts[name] for name in ("imported", "known", "left_running")} | {"notes": mapper.notes()}


def _copy(desk: Desk, mapper: _Mapper, some: list[OldExecution], connection: Connection) -> Counter[str]:
    counts = Counter[str]()
    for old in some:
        # With its status: one that was still running comes again once it has ended.
        marks = (
            old.instance["job_name"],
            old.instance["job_key"],
            old.row["job_execution_id"],
            old.row["create_time"],
        )
        name, parameters = mapper.place(old)  # and its place, so that a corrected option takes effect
        key = digest(*map(str, marks), name, parameters.key, str(status_of(old.row) == Status.COMPLETED))
        if connection.scalar(select(imported.c.id).filter_by(id=key)):
            counts["known"] += 1
            continue
        connection.execute(insert(imported), {"id": key})
        Copy(desk, connection, old, name, parameters, mapper.wishes.zone).write()
        counts.update(imported=1, left_running=old.row["status"] != status_of(old.row))
    return counts


class _Mapper:
    def __init__(self, desk: Desk, wishes: Wishes) -> None:
        self.wishes, self._plugins = wishes, desk.plugins
        for problem in self._plugins.problems:
            raise UsageError(f"first mend the plugins, which say what identifies each job: {problem}")
        self._old_jobs, self._old_parameters, self._undated = set[str](), set[str](), Counter[str]()
        self._dropped: dict[str, set[str]] = defaultdict(set)
        self._outcomes: dict[tuple[str, str], dict[int, bool]] = defaultdict(dict)

    def place(self, old: OldExecution) -> tuple[str, BoundParameters]:
        """Its job's name here, and the parameters that identify its instance."""
        wishes = self.wishes
        check_name("job", name := str(wishes.jobs.get(old.instance["job_name"], old.instance["job_name"])))
        if not (day := business_date(old.values.get(wishes.date_parameter), wishes.zone)):
            return name, BoundParameters(name, [_UNDATED], {_UNDATED.name: old.instance["job_instance_id"]})
        job = self._plugins.jobs.get(name)
        declared = [each for each in job.parameters if each.identifying] if job else [BUSINESS_DATE]
        given = {wishes.parameters.get(key, key): value for key, value in old.values.items()} | {
            BUSINESS_DATE.name: day
        }
        try:
            own = {each.name: given[each.name] for each in declared if each.name in given}
            return name, BoundParameters(name, declared, own | {BUSINESS_DATE.name: day})
        except UsageError as error:
            raise UsageError(
                f"execution {old.row['job_execution_id']} does not fit: {cause_of(error)}. Its "
                f"parameters are {', '.join(old.values)}; map one with --parameter OLD=NEW"
            ) from None

    def note(self, old: OldExecution) -> None:
        name, parameters = self.place(old)
        self._old_jobs.add(old.instance["job_name"])
        self._old_parameters.update(old.values)
        if not parameters.business_date:
            self._undated[name] += 1
            return
        identifying = {each["parameter_name"] for each in old.parameters if each["identifying"] == "Y"}
        kept = {self.wishes.date_parameter, *parameters.identity}
        self._dropped[name] |= {
            each for each in identifying - kept if self.wishes.parameters.get(each) not in kept
        }
        own = self._outcomes[name, " ".join(parameters.identity.values())]
        own[old.row["job_instance_id"]] = status_of(old.row) == Status.COMPLETED

    def refuse_wrong_options(self) -> None:
        for old in self.wishes.jobs.keys() - self._old_jobs:
            raise UsageError(f"Spring Batch has no job {old!r}; {suggest(old, self._old_jobs)}")
        for old in {self.wishes.date_parameter, *self.wishes.parameters} - self._old_parameters:
            raise UsageError(f"no execution has a parameter {old!r}; {suggest(old, self._old_parameters)}")

    def notes(self) -> list[str]:
        names = {self.wishes.jobs.get(old, old) for old in self._old_jobs}
        mixed = [" ".join(key) for key, own in self._outcomes.items() if len(set(own.values())) > 1]
        return [
            *(
                f"the workspace has no job {name!r} yet; its instances go by the date alone"
                for name in sorted(names - self._plugins.jobs.keys())
            ),
            *(
                f"{count:,} executions of {name} have no date that can be read, and stand for none"
                for name, count in self._undated.items()
            ),
            *(
                f"{name} is not told apart by {', '.join(sorted(lost))} here"
                for name, lost in self._dropped.items()
                if lost
            ),
            *[
                f"{len(mixed):,} dates count as complete, as one of their instances is, "
                f"though another is not: {', '.join(mixed[:_MOST_NAMED])}"
            ]
            * bool(mixed),
        ]
