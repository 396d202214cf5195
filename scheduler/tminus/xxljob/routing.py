"""XXL-Job's ten ways to choose among an app's executors."""

import random
from collections.abc import Callable, Sequence
from typing import Literal

from tminus.store.checkpoints import digest

Route = Literal[
    "first",
    "last",
    "round",
    "random",
    "consistent_hash",
    "least_frequently_used",
    "least_recently_used",
    "failover",
    "busyover",
    "sharding_broadcast",
]


def choose(
    route: Route,
    addresses: list[str],
    job_id: int,
    used: Sequence[str],
    says_yes: Callable[[str, str], object],
) -> list[str]:
    """`used` has the addresses of the job's last calls, the latest first. With none, no executor will do."""
    match route:
        case "sharding_broadcast":
            return addresses
        case "first" | "last":
            return [addresses[-(route == "last")]]
        case "round":
            return [next((each for each in addresses if used and each > used[0]), addresses[0])]
        case "random":
            return [random.choice(addresses)]
        case "consistent_hash":  # by highest weight, so only the jobs of an executor that leaves move
            return [max(addresses, key=lambda each: digest(str(job_id), each))]
        case "least_frequently_used":
            return [min(addresses, key=used.count)]
        case "least_recently_used":
            return [max(addresses, key=lambda each: used.index(each) if each in used else len(used))]
        case "failover" | "busyover":
            path = "beat" if route == "failover" else "idleBeat"
            return next(([each] for each in addresses if says_yes(each, path)), [])
