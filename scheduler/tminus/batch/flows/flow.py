"""Flows, splits and deciders. A flow is checked when it is defined."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tminus.batch.flows.routes import End, Fail, Node, Routed, StopAndRestart
from tminus.batch.listeners import check_function
from tminus.core.errors import UsageError, suggest
from tminus.core.names import check_name

Target = Any  # a place's number, None for the flow's end, or an End, Fail or StopAndRestart


@dataclass(frozen=True, eq=False)
class Decider(Node):
    """`function(job, last_step)` returns an exit code to route on. It is asked again on a restart."""

    name: str
    function: Callable[..., str]

    def __post_init__(self) -> None:
        check_name("decider", self.name)
        check_function(f"the decider {self.name!r}", self.function)


@dataclass
class Place:
    node: Node
    following: Target = None  # once it has completed, if it has no routes
    routes: dict[str, Target] | None = None

    @property
    def successors(self) -> list[int]:
        targets = [self.following] if self.routes is None else self.routes.values()
        places = (target.at if isinstance(target, StopAndRestart) else target for target in targets)
        return [place for place in places if isinstance(place, int)]

    def flows(self) -> Iterator[Flow]:
        for inner in self.node.branches if isinstance(self.node, Split) else [self.node]:
            if isinstance(inner, Flow):
                yield from inner.flows()

    def nodes(self) -> list[Node]:
        return [self.node, *(place.node for flow in self.flows() for place in flow.places)]


class Flow(Node):
    """Steps in order. It can stand wherever a step can."""

    def __init__(self, name: str, *steps: Any) -> None:
        check_name("flow", name)
        self.name = name
        self.places: list[Place] = []
        self.start = self._lay_out(steps, None)
        if not isinstance(self.start, int):
            raise UsageError(f"{name!r} needs its steps after its name")
        for place in self.places:
            place.following = self._resolved(place.following)
            place.routes = place.routes and {key: self._resolved(to) for key, to in place.routes.items()}
        self._refuse_unreachable()

    @cached_property
    def loop_starts(self) -> dict[int, int]:
        """For each place that a route leads back to, the first place of its loop."""
        after = [self._after(number) for number in range(len(self.places))]
        return {
            number: min(other for other in reached if number in after[other])
            for number, reached in enumerate(after)
            if number in reached
        }

    def flows(self) -> Iterator[Flow]:
        """Itself, and those within it."""
        yield self
        for place in self.places:
            yield from place.flows()

    def nodes(self) -> list[Node]:
        return [place.node for flow in self.flows() for place in flow.places]

    def place_of(self, name: str) -> int | None:
        return next((n for n, place in enumerate(self.places) if place.node.name == name), None)

    def _lay_out(self, steps: Any, after: Target) -> Target:
        """Returns where to begin. Places are numbered in the order in which they are written."""
        sequence = list(steps) if isinstance(steps, list | tuple) else [steps]
        if sequence and isinstance(last := sequence[-1], End | Fail | str):
            after, sequence = last, sequence[:-1]
        first = len(self.places)
        self.places += [Place(self._node(step)) for step in sequence]
        for number, step in enumerate(sequence, first):
            following = number + 1 if number + 1 < first + len(sequence) else after
            self.places[number].following = following
            if isinstance(step, Routed):
                self.places[number].routes = {
                    key: self._route(to, following) for key, to in step.routes.items()
                }
            elif isinstance(step, Decider):
                raise UsageError(
                    f'the decider {step.name!r} needs routes, as in .on({{"ODD": step, "*": NEXT}})'
                )
        return first if sequence else after

    def _route(self, steps: Any, after: Target) -> Target:
        sequence = list(steps) if isinstance(steps, list | tuple) else [steps]
        if sequence and isinstance(stop := sequence[-1], StopAndRestart):
            return self._lay_out(sequence[:-1], replace(stop, at=self._lay_out(stop.at, after)))
        return self._lay_out(sequence, after)

    def _node(self, step: Any) -> Node:
        node = step.node if isinstance(step, Routed) else step
        node = node.as_step() if hasattr(node, "as_step") else node
        if not isinstance(node, Node):
            cure = "; make a step of it with Tasklet(name, function)" if callable(node) else ""
            raise UsageError(f"{node!r} cannot stand there in {self.name!r}{cure}")
        return node

    def _resolved(self, target: Target) -> Target:
        if isinstance(target, StopAndRestart):
            if not isinstance(at := self._resolved(target.at), int):
                raise UsageError(f"StopAndRestart in {self.name!r} needs a step to restart at")
            return replace(target, at=at)
        if isinstance(target, str):
            if (place := self.place_of(target)) is None:
                known = {place.node.name for place in self.places}
                raise UsageError(f"{self.name!r} has no step {target!r} to go to; {suggest(target, known)}")
            return place
        return target

    def _after(self, start: int) -> set[int]:
        reached, waiting = set[int](), [start]
        while waiting:
            found = set(self.places[waiting.pop()].successors) - reached
            reached |= found
            waiting += found
        return reached

    def _refuse_unreachable(self) -> None:
        for number in sorted(set(range(len(self.places))) - {self.start} - self._after(self.start)):
            raise UsageError(
                f"no route in {self.name!r} leads to the step {self.places[number].node.name!r}; "
                'add one, as in "*": NEXT, or remove the step'
            )


class Split(Node):
    """Runs its branches side by side, in threads, and waits for all. The worst result routes."""

    def __init__(self, name: str, *branches: Any | Sequence[Any]) -> None:
        check_name("split", name)
        if not branches:
            raise UsageError(f"the split {name!r} needs its branches after its name")
        self.name = name
        self.branches = [
            Flow(f"{name[:90]}.{number}", *(branch if isinstance(branch, list | tuple) else [branch]))
            for number, branch in enumerate(branches, 1)
        ]
        seen: set[str] = set()
        for branch in self.branches:
            names = {node.name for node in branch.nodes()}
            for twice in sorted(names & seen):
                raise UsageError(
                    f"{twice!r} stands in two branches of the split {name!r}; derive a second step"
                )
            seen |= names
