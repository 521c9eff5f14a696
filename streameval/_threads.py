"""Work that is spread over threads, with its results in order."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_order(work: Callable[[T], R], items: Iterable[T], threads: int, ahead: int) -> Generator[R]:
    """`map`, with threads working on up to `ahead` further items. Closing it waits for them."""
    if not threads:
        yield from map(work, items)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    with ThreadPoolExecutor(threads) as workers:
        coming: deque[Future[R]] = deque()
        for item in items:
            coming.append(workers.submit(work, item))
            if len(coming) > ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
