"""The kinds of step. They are frozen descriptions: making one does no I/O."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from enum import Enum
from functools import cached_property
from typing import Any, Self

from tminus.batch.chunks import Reader, Writer
from tminus.batch.code.composite import AnyWriter, as_writer
from tminus.batch.code.faults import Errors, RetryPolicy, SkipPolicy, check_policies
from tminus.batch.code.item_reader import ItemReader
from tminus.batch.code.processors import Processor, chain_of
from tminus.batch.flows.routes import Node
from tminus.batch.listeners import STEP_HOOKS, check_function, check_listeners, taking_any
from tminus.core.errors import UsageError, suggest
from tminus.core.names import check_name
from tminus.store.repository import DEFAULT
lazy from tminus.batch.context import StepContext
lazy from tminus.batch.job import Job

_MOST_AT_ONCE = 64


class _Repeat(Enum):
    AGAIN = "again"


AGAIN = _Repeat.AGAIN  # a tasklet returns this to be called again


@dataclass(frozen=True, eq=False)
class Step(Node):
    name: str
    _: KW_ONLY
    listeners: Sequence[object] = ()
    start_limit: int | None = None
    rerun_on_restart: bool = False

    def __post_init__(self) -> None:
        check_name("step", self.name)
        check_listeners(f"the step {self.name!r}", self.listeners, STEP_HOOKS)
        if self.start_limit is not None and self.start_limit < 1:
            raise UsageError(f"the step {self.name!r} needs a start_limit from 1")

    def derive(self, name: str, **changes: Any) -> Self:
        """Another step like this one. Its listeners come after this one's."""
        known = [field.name for field in dataclasses.fields(self)]
        for option in changes.keys() - set(known):
            raise UsageError(f"a {type(self).__name__} has no {option!r}; {suggest(option, known)}")
        changes["listeners"] = [*self.listeners, *changes.get("listeners", ())]
        return dataclasses.replace(self, name=name, **changes)

    @property
    def database_name(self) -> str:
        """Where its checkpoint stands."""
        return DEFAULT

    def check_is_whole(self) -> None:
        """A step that only serves as a base may lack parts."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ChunkStep(Step):
    """Reads items, processes them and writes them, one transaction for each chunk."""

    reader: Reader | Iterable[Any] | Callable[..., Iterable[Any]] | None = None
    processor: Processor | Sequence[Processor] | None = None
    writer: AnyWriter | None = None
    chunk_size: int = 5000
    skip_limit: int = 0
    skip: Errors | SkipPolicy = ()
    retry: RetryPolicy | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_policies(self.name, self.skip, self.retry)
        if self.chunk_size < 1 or self.skip_limit < 0:
            raise UsageError(f"the step {self.name!r} needs a chunk_size from 1 and a skip_limit from 0")

    @cached_property
    def input(self) -> Reader:
        assert self.reader is not None
        return self.reader if isinstance(self.reader, Reader) else ItemReader(self.reader)

    @cached_property
    def processors(self) -> list[Processor]:
        return chain_of(self.name, self.processor)

    @cached_property
    def output(self) -> Writer:
        assert self.writer is not None
        return as_writer(self.writer)

    @property
    def database_name(self) -> str:
        return self.output.database_name

    def check_is_whole(self) -> None:
        if self.reader is None or self.writer is None:
            raise UsageError(f"the step {self.name!r} needs a reader and a writer")
        _checked = self.input, self.processors, self.output


@dataclass(frozen=True, eq=False)
class Tasklet(Step):
    """Calls `function()` or `function(step)`, again for as long as it returns AGAIN."""

    function: Callable[..., object]
    _: KW_ONLY
    database: str = DEFAULT  # that of `step.connection`
    retry: RetryPolicy | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        check_policies(self.name, (), self.retry)
        if isinstance(self.function, str):
            raise UsageError(f'write the SQL of the tasklet {self.name!r} as Sql("...")')
        check_function(f"the tasklet {self.name!r}", self.function)

    @property
    def database_name(self) -> str:
        return self.database


@dataclass(frozen=True, eq=False)
class JobStep(Step):
    """Launches another job. It gets those of this job's parameters that it declares, and `parameters`."""

    job: Job
    parameters: Mapping[str, Any] | Callable[..., Mapping[str, Any]] | None = None

    def given(self, context: StepContext) -> dict[str, Any]:
        ours, more = context.parameters, self.parameters or {}
        given = {name: value for name, value in ours.items() if self.job.declares(name) and value is not None}
        given |= {name: ours[name] for name in ("skip_limit", "chunk_size")}
        return given | dict(taking_any(more)(context) if callable(more) else more)


@dataclass(frozen=True, eq=False)
class PartitionedStep(Step):
    """Runs `step` once for each partition that `by(step, grid_size)` names, `grid_size` at a time."""

    step: ChunkStep | Tasklet
    _: KW_ONLY
    by: Callable[..., Mapping[str, Mapping[str, Any]] | Sequence[Mapping[str, Any]]]
    grid_size: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        check_function(f"the partitioner of {self.name!r}", self.by)
        if not isinstance(self.step, ChunkStep | Tasklet) or not 1 <= self.grid_size <= _MOST_AT_ONCE:
            raise UsageError(
                f"the step {self.name!r} needs a ChunkStep or a Tasklet, and a grid_size from 1 to "
                f"{_MOST_AT_ONCE}"
            )

    @property
    def database_name(self) -> str:
        return self.step.database_name

    def check_is_whole(self) -> None:
        self.step.check_is_whole()


def chunk_step_in(step: Step) -> ChunkStep | None:
    inner = step.step if isinstance(step, PartitionedStep) else step
    return inner if isinstance(inner, ChunkStep) else None
