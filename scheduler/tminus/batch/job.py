"""Job: a flow of steps with a name and parameters. It is a frozen description: making one does no I/O."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tminus.batch.flows.flow import Flow
from tminus.batch.flows.routes import Node
from tminus.batch.listeners import check_listeners
from tminus.batch.steps import JobStep, Step
from tminus.core.errors import UsageError, suggest
from tminus.core.names import check_name
from tminus.core.parameters import BUILT_IN, BUSINESS_DATE, BoundParameters, Parameter


class Job(Node):
    """Steps that run in order. Unless `parameters` says otherwise, the business date identifies it."""

    def __init__(
        self,
        name: str,
        *steps: Any,
        parameters: Sequence[Parameter] = (BUSINESS_DATE,),
        validate: Callable[[Mapping[str, Any]], object] | None = None,
        listeners: Sequence[object] = (),
        restartable: bool = True,
    ) -> None:
        """`validate` raises ValueError for parameters that do not go together."""
        check_name("job", name)
        check_listeners(f"the job {name!r}", listeners)
        if not all(isinstance(parameter, Parameter) for parameter in parameters):
            raise UsageError(f"declare each parameter of the job {name!r} as Parameter(name, type)")
        self.name = name
        self.flow = Flow(name, *steps)
        self.parameters = tuple(parameters)
        self.listeners = tuple(listeners)
        self.restartable = restartable
        self._validate = validate
        self._as_step = JobStep(name, self)
        nodes: dict[str, Node] = {}
        for node in self.flow.nodes():
            if nodes.setdefault(node.name, node) is not node:
                raise UsageError(f"two steps of the job {name!r} are named {node.name!r}; rename one")
        self.steps = {name: node for name, node in nodes.items() if isinstance(node, Step)}
        for step in self.steps.values():
            step.check_is_whole()

    def __repr__(self) -> str:
        return f"Job({self.name!r})"

    def as_step(self) -> JobStep:
        return self._as_step

    def step(self, name: str) -> Step:
        if name not in self.steps:
            raise UsageError(f"the job {self.name!r} has no step {name!r}; {suggest(name, self.steps)}")
        return self.steps[name]

    def declares(self, name: str) -> bool:
        return any(parameter.name == name for parameter in self.parameters)

    def takes(self, name: str) -> bool:
        return any(parameter.name == name for parameter in (*self.parameters, *BUILT_IN))

    def bind(self, given: Mapping[str, Any]) -> BoundParameters:
        parameters = BoundParameters(self.name, self.parameters, given)
        try:
            is_refused = self._validate and self._validate(parameters) is False
        except ValueError as error:
            raise UsageError(f"the job {self.name!r} does not allow these parameters: {error}") from None
        if is_refused:
            raise UsageError(f"the job {self.name!r} does not allow these parameters")
        return parameters
