"""What a job's listeners, readers and writers can see while it runs."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tminus.core.accounting import Counts, Reject
from tminus.core.errors import Stopped
from tminus.core.parameters import BoundParameters
from tminus.store.executions import Execution, instance_name
from tminus.store.repository import Repository


class Watcher:
    """Is told how a job is getting on. The command line draws its progress bar from this."""

    def progress(self, step: str, counts: Counts, done: float | None) -> None:
        """A chunk is done; so is the share `done` of the input, if that is known."""

    def would_reject(self, reject: Reject) -> None:
        """A dry run has met a bad row."""


@dataclass(frozen=True)
class Options:
    """How a job is launched, apart from its parameters."""

    requested_by: str
    run_id: int | None = None
    reload: bool = False
    reason: str | None = None
    files: Path | None = None
    dry_run: bool = False
    watcher: Watcher = field(default_factory=Watcher)


@dataclass
class JobContext:
    job_name: str
    parameters: BoundParameters
    repository: Repository
    options: Options
    execution: Execution | None = None  # a dry run has none
    resources: ExitStack = field(default_factory=ExitStack)  # closed when the job ends
    _shared: dict[object, Any] = field(default_factory=dict)

    @property
    def instance_name(self) -> str:
        return instance_name(self.job_name, self.parameters.identity)

    @property
    def execution_id(self) -> int | None:
        return self.execution.id if self.execution else None

    def check(self) -> None:
        """Raise if the job should stop."""
        if self.execution:
            self.execution.check()
        elif self.repository.stop.is_set():
            raise Stopped("stopped by a signal")

    def shared(self, definition: object, make: Callable[[], Any]) -> Any:
        """The state that a frozen definition has in this execution."""
        if definition not in self._shared:
            self._shared[definition] = make()
        return self._shared[definition]


@dataclass
class StepContext:
    job: JobContext
    name: str
    id: int | None = None
    counts: Counts = field(default_factory=Counts)  # over the instance, as committed
    rollbacks: int = 0
