"""Works one item ahead in a thread, so that a swap's one connection need not wait."""

from collections.abc import Callable, Generator, Iterable, Iterator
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


def read_ahead[Item](items: Iterator[Item]) -> Generator[Item]:
    """Here the thread takes the items too. None of them may be None."""
    with ThreadPoolExecutor(1, "ahead") as helper:
        following = helper.submit(next, items, None)
        while (item := following.result()) is not None:
            following = helper.submit(next, items, None)
            yield item
