"""A flow as plain nodes and edges, which an execution keeps so that it can be drawn."""

from collections.abc import Mapping
from enum import StrEnum
from math import inf

from tminus.batch.flows.flow import Decider, Flow, Split, Target
from tminus.batch.flows.routes import End, Fail, StopAndRestart, best_pattern
from tminus.core.accounting import Json
from tminus.core.status import Status


class Kind(StrEnum):
    STEP = "step"
    DECIDER = "decider"
    FORK = "fork"  # where a split or an inner flow begins
    JOIN = "join"
    ENDING = "ending"


def outline(flow: Flow) -> Json | None:
    """Nodes are [kind, name], and edges [from, to, pattern]; the first node is the start."""
    nodes, edges = list[list[str]](), list[list[object]]()

    def add(kind: Kind, name: str) -> int:
        nodes.append([kind, name])
        return len(nodes) - 1

    def lay_out(flow: Flow, after: int | None) -> int:
        entries, exits = [], []
        for node in (place.node for place in flow.places):
            inner = node.branches if isinstance(node, Split) else [node] if isinstance(node, Flow) else []
            kind = Kind.FORK if inner else Kind.DECIDER if isinstance(node, Decider) else Kind.STEP
            entries.append(entry := add(kind, node.name))
            exits.append(add(Kind.JOIN, node.name) if inner else entry)
            edges.extend([[entry, lay_out(each, exits[-1]), None] for each in inner])

        def node_for(target: Target, pattern: str | None) -> int | None:
            if isinstance(target, StopAndRestart):
                edges.append([stop := add(Kind.ENDING, Status.STOPPED), entries[target.at], None])
                return stop
            if isinstance(target, End | Fail) or (target is None and after is None and pattern):
                return add(Kind.ENDING, target.exit_code if target else Status.COMPLETED)
            return after if target is None else entries[int(target)]

        for source, place in zip(exits, flow.places, strict=True):
            for pattern, target in place.routes.items() if place.routes else [(None, place.following)]:
                if (to := node_for(target, pattern)) is not None:
                    edges.append([source, to, pattern])
        return entries[int(flow.start)]

    lay_out(flow, None)
    return {"nodes": nodes, "edges": edges} if edges else None


def path_taken(flow: Json, exit_codes: Mapping[str, str], has_ended: bool) -> set[int]:
    """Of edges, as far as the steps' exit codes show it: what a decider said is not kept."""
    nodes, edges = flow["nodes"], flow["edges"]

    def first_work(node: int, seen: frozenset[int] = frozenset()) -> float:
        """Which of the steps that ran is the earliest that it leads to."""
        kind, name = nodes[node]
        if kind in (Kind.STEP, Kind.ENDING):
            return list(exit_codes).index(name) if kind == Kind.STEP and name in exit_codes else inf
        onward = (to for source, to, _ in edges if source == node and to not in seen)
        return min((first_work(to, seen | {to}) for to in onward), default=inf)

    def ways_from(node: int) -> list[int]:
        kind, name = nodes[node]
        own = {number: edge[2] for number, edge in enumerate(edges) if edge[0] == node}
        ranks = {each: rank for each in own if (rank := first_work(edges[each][1])) < inf}
        if kind == Kind.STEP and name in exit_codes and any(own.values()):
            return [each for each in own if own[each] == best_pattern(own.values(), exit_codes[name])]
        if kind == Kind.STEP and exit_codes.get(name, "").startswith(Status.COMPLETED):
            return list(own)
        if ranks:
            return list(ranks) if kind == Kind.FORK else [min(ranks, key=ranks.__getitem__)]
        endings = [each for each in own if nodes[edges[each][1]][0] == Kind.ENDING]
        return endings if kind != Kind.STEP and has_ended and len(endings) == 1 else []

    taken, waiting = set[int](), [0]
    while waiting:
        found = set(ways_from(waiting.pop())) - taken
        taken |= found
        waiting += [edges[each][1] for each in found]
    return taken
