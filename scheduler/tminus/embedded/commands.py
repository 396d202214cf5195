"""The commands that work on a workspace's handlers, as methods. Each returns what its `--json` prints."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date as Date
from datetime import datetime
from pathlib import Path
from typing import Any, TypedDict, Unpack

from tminus.batch.context import Watcher
from tminus.core.accounting import Json
from tminus.core.errors import UsageError, suggest
from tminus.core.parameters import as_text, parse_parameters
from tminus.embedded.edge import catchable, for_a_program
from tminus.operations.desk import Desk, Subject
from tminus.operations.explorer import Explorer
from tminus.operations.orders import Order
from tminus.store.repository import Repository
lazy from tminus.messaging.unserved import send_what_waits
lazy from tminus.operations import breaks, handlers, overview, records, reports, running, steering

Day = Date | str | None


class Asked(TypedDict, total=False):
    from_: Day
    to: Day
    at: datetime | str | None
    parameters: Mapping[str, Any]
    reload: bool
    reason: str | None
    force: bool


class Commands(Explorer):
    @for_a_program
    def run_handler(
        self,
        name: str,
        date: Day = None,
        *,
        files: str | Path | None = None,
        dry_run: bool = False,
        check: bool = True,
        **asked: Unpack[Asked],
    ) -> list[Json]:
        """A line for each date and account. With `check`, it raises where the command's status is not 0."""
        order = _order(name, date, asked, files, dry_run)
        with self._own_desk() as desk:
            ended = list(running.run(desk, order, Watcher()))
            if not dry_run:
                send_what_waits(desk)
        if check and (error := running.gravest_error(ended, is_range=bool(order.first))):
            error = catchable(error)
            if len(ended) > 1:
                error.add_note(running.not_done(ended))
            raise error
        return [running.line_for_a_program(order, report) for report in ended]

    @for_a_program
    def trigger(self, name: str, date: Day = None, **asked: Unpack[Asked]) -> list[Json]:
        """Queues the same for the service."""
        return running.trigger(self._desk, _order(name, date, asked))

    @for_a_program
    def pause(self, name: str, *, reason: str | None = None) -> Json:
        steering.pause(self._desk, name, reason)
        return handlers.page(self._desk, name)

    @for_a_program
    def resume(self, name: str) -> Json:
        steering.resume(self._desk, name)
        return handlers.page(self._desk, name)

    @for_a_program
    def kill(
        self,
        which: str | int,
        date: Day = None,
        *,
        parameters: Mapping[str, Any] | None = None,
        reason: str | None = None,
    ) -> list[Json]:
        """`which` is a name, or an execution's number."""
        return steering.kill(
            self._desk, Subject(str(which), _text(date), parameter_texts(parameters)), reason
        )

    @for_a_program
    def status(self, name: str | None = None, *, limit: int = 20) -> Json:
        return overview.status(self._desk, name, limit)

    @for_a_program
    def runs(
        self, name: str | None = None, date: Day = None, *, status: str | None = None, limit: int = 50
    ) -> list[Json]:
        return records.living_runs(
            self._desk, records.filter_of(self._desk, name, _text(date), status, limit)
        )

    @for_a_program
    def audit(self, name: str | None = None, date: Day = None, *, limit: int = 50) -> list[Json]:
        return records.trail(self._desk, records.filter_of(self._desk, name, _text(date), None, limit))

    def show(self, execution_id: int | None) -> Json:
        return reports.of_execution(self._desk, self._row(execution_id))

    def logs(self, execution_id: int | None) -> list[Json]:
        return reports.logs(self._desk, Subject.of(self._row(execution_id)))

    @for_a_program
    def breaks(self, execution_id: int | None, *, all: bool = False, summary: bool = False) -> list[Json]:
        days = self._reconciled(execution_id)
        return list(breaks.summaries(days) if summary else breaks.listed(self._desk, days, all))

    @for_a_program
    def resolve_breaks(self, execution_id: int | None, ids: Sequence[str] | str, *, reason: str) -> Json:
        days = self._reconciled(execution_id)
        return {"resolved": breaks.resolve(self._desk, days, one_or_many(ids), reason, reopen=False)}

    def reopen_breaks(self, execution_id: int | None, ids: Sequence[str] | str) -> Json:
        days = self._reconciled(execution_id)
        return {"reopened": breaks.resolve(self._desk, days, one_or_many(ids), None, reopen=True)}

    def report_breaks(self, execution_id: int | None, file: str | Path) -> Json:
        breaks.write_report(self._desk, self._reconciled(execution_id), Path(file))
        return {"file": str(file)}

    @contextmanager
    def _own_desk(self) -> Iterator[Desk]:
        """With a lease of its own: one that is lost must not take later work with it."""
        with Repository(self._repository.settings) as repository:
            yield Desk(repository)

    def _reconciled(self, execution_id: int | None) -> list[Any]:
        days = breaks.days_of_execution(self._desk, self._row(execution_id))
        breaks.warn_if_stale(self._desk, days)
        return days


def one_or_many(ids: Sequence[str | int] | str | int) -> list[str]:
    return list(map(str, ids)) if isinstance(ids, Iterable) and not isinstance(ids, str) else [str(ids)]


def _order(
    name: str, date: Day, asked: Asked, files: str | Path | None = None, dry_run: bool = False
) -> Order:
    if not isinstance(name, str):
        raise UsageError(f"give the name of a handler, or of a job that has none, found {name!r}")
    for unknown in asked.keys() - Asked.__annotations__.keys():
        raise UsageError(f"there is no option {unknown!r}; {suggest(unknown, Asked.__annotations__)}")
    return Order(
        name,
        date=_text(date),
        first=_text(asked.get("from_")),
        last=_text(asked.get("to")),
        parameters=parameter_texts(asked.get("parameters")),
        reload=asked.get("reload", False),
        reason=asked.get("reason"),
        files=Path(files) if files else None,
        dry_run=dry_run,
        force=asked.get("force", False),
        at=_text(asked.get("at")),
    )


def _text(value: object) -> str | None:
    return None if value is None else as_text(value)


def parameter_texts(parameters: Mapping[str, Any] | None) -> dict[str, str]:
    """As -p gives them. A float is refused, since it may already be rounded."""
    for name, value in (given := checked_parameters(parameters)).items():
        if value is None or isinstance(value, float):
            raise UsageError(
                f"give the parameter {name} as text, an int, a Decimal or a date, found {value!r}"
            )
    return parse_parameters([f"{name}={as_text(value)}" for name, value in given.items()])


def checked_parameters(parameters: Mapping[str, Any] | None) -> Mapping[str, Any]:
    if not isinstance(parameters, Mapping | None):
        raise UsageError(f'parameters are a dict, as in {{"skip_limit": 10}}, found {parameters!r}')
    return parameters or {}
