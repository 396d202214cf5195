"""Where a loop has got to. History cannot tell: a step that has completed may be due in the next round."""

from tminus.batch.context import JobContext
from tminus.batch.flows.flow import Decider, Flow
from tminus.core.errors import UsageError

_POSITION = "tminus.loop."  # in the job's context, before the names of a flow and of its loop's first node


class Loops:
    """For one pass through a flow. `due` collects the steps that may not be passed over."""

    def __init__(self, flow: Flow, job: JobContext, due: set[str]) -> None:
        self._flow, self._job, self._due = flow, job, due
        self._entered: set[str] = set()

    def go_to(self, number: int) -> int:
        """Returns the place to run: on a restart, the one at which its loop was left."""
        if not (key := self._key(self._flow, number)):
            return number
        saved = None if key in self._entered else self._job.context.get(key)
        self._entered.add(key)
        if saved is None:
            self.begin_turn(number)
        else:
            number = self._resume(saved["at"], saved["place"], saved["completions"])
        return number

    def begin_turn(self, number: int) -> None:
        key, place, job = self._key(self._flow, number), self._flow.places[number], self._job
        if not key or isinstance(place.node, Decider):
            return
        for flow in place.flows():
            for inner in flow.loop_starts:
                job.context.pop(self._key(flow, inner), None)
        completions = {node.name: job.steps.past(node.name).completions for node in place.nodes()}
        job.context[key] = {"at": place.node.name, "place": number, "completions": completions}
        job.save_context()
        self._due.update(completions)

    def _resume(self, name: str, former: int, completions: dict[str, int]) -> int:
        """A step may stand in two places, and the flow may have been edited since."""
        named = [number for number, place in enumerate(self._flow.places) if place.node.name == name]
        if not named:
            raise UsageError(f"the job was in a loop at {name!r}, which it no longer has")
        self._due.update(
            n for n, before in completions.items() if self._job.steps.past(n).completions == before
        )
        return former if former in named else named[0]

    def _key(self, flow: Flow, number: int) -> str:
        start = flow.loop_starts.get(number)
        if start is None or self._job.options.reload:
            return ""
        return f"{_POSITION}{flow.name}.{flow.places[start].node.name}"
