"""Splits work into chunks, and runs it in a pool a bounded way ahead of its reader."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from itertools import islice
from typing import TypeVar

Thing = TypeVar("Thing")
Result = TypeVar("Result")


def in_chunks(things: Iterable[Thing], size: int) -> Iterator[list[Thing]]:
    rest = iter(things)
    while chunk := list(islice(rest, size)):
        yield chunk


def in_order(
    pool: Executor,
    work: Callable[[Thing], Result],
    things: Iterable[Thing],
    ahead: Callable[[Thing], int],
) -> Iterator[Result]:
    """Yields `work(thing)` for each thing, in order.

    `ahead(thing)` is how many results may be under way once that thing has been submitted.
    """
    waiting: deque[Future[Result]] = deque()
    try:
        for thing in things:
            waiting.append(pool.submit(work, thing))
            # Getting the next thing may be slow, so a result that is ready does not wait for it.
            if waiting[0].done():
                yield waiting.popleft().result()
            while len(waiting) > ahead(thing):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for each in waiting:
            each.cancel()
