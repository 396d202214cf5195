"""Works one item ahead in a thread, so that a swap's one connection need not wait."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor


def one_ahead[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[tuple[Item, Result]]:
    with ThreadPoolExecutor(1, "ahead") as helper:
        waiting = None
        for item in items:
            following = item, helper.submit(work, item)
            if waiting:
                yield waiting[0], waiting[1].result()
            waiting = following
        if waiting:
            yield waiting[0], waiting[1].result()
