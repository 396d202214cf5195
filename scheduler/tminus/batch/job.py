"""Jobs and their steps. They are frozen descriptions: making one does no I/O."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from tminus.batch.chunks import Reader, Writer
from tminus.core.errors import UsageError
from tminus.core.names import check_name
from tminus.core.parameters import BUSINESS_DATE, Parameter

_HOOKS = {"job": ("before_job", "after_job"), "step": ("before_step", "after_step")}


@dataclass(frozen=True)
class ChunkStep:
    """Reads items and writes them, one transaction for each chunk."""

    name: str
    _: KW_ONLY
    reader: Reader
    writer: Writer
    listeners: Sequence[object] = ()
    chunk_size: int = 5000
    skip_limit: int = 0

    def __post_init__(self) -> None:
        check_name("step", self.name)
        _check_listeners("step", self.listeners)
        if self.chunk_size < 1 or self.skip_limit < 0:
            raise UsageError(f"the step {self.name!r} needs a chunk_size from 1 and a skip_limit from 0")


@dataclass(frozen=True, init=False)
class Job:
    """Steps that run in order. Unless `parameters` says otherwise, the business date identifies it."""

    name: str
    steps: tuple[ChunkStep, ...]
    parameters: tuple[Parameter, ...]
    listeners: tuple[object, ...]

    def __init__(
        self,
        name: str,
        *steps: ChunkStep,
        parameters: Sequence[Parameter] = (BUSINESS_DATE,),
        listeners: Sequence[object] = (),
    ) -> None:
        check_name("job", name)
        _check_listeners("job", listeners)
        if not steps or not all(isinstance(step, ChunkStep) for step in steps):
            raise UsageError(f"the job {name!r} needs its steps after its name: Job(name, step, ...)")
        if len({step.name for step in steps}) < len(steps):
            raise UsageError(f"the steps of the job {name!r} need different names")
        if not all(isinstance(parameter, Parameter) for parameter in parameters):
            raise UsageError(f"declare each parameter of the job {name!r} as Parameter(name, type)")
        vars(self).update(name=name, steps=steps, parameters=tuple(parameters), listeners=tuple(listeners))


def notify(listeners: Sequence[object], hook: str, context: object) -> None:
    for listener in listeners:
        if method := getattr(listener, hook, None):
            method(context)


def _check_listeners(kind: str, listeners: Sequence[object]) -> None:
    for listener in listeners:
        if not any(hasattr(listener, hook) for hook in _HOOKS[kind]):
            raise UsageError(f"the {kind} listener {listener!r} needs a method {' or '.join(_HOOKS[kind])}")
