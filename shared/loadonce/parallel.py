"""Bounded thread parallelism. Arrow, ISA-L and the storage clients all release the GIL."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_TURN = threading.Lock()
_TURN_SECONDS_MAX = 0.02


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def ordered_map(
    function: Callable[[_Item], _Result], items: Iterable[_Item], threads: int
) -> Generator[_Result, None, None]:
    """`map` on threads, at most `threads + 1` items ahead of the consumer. One thread means inline."""
    if threads <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    running: deque[Future[_Result]] = deque()
    try:
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def ahead(items: Iterable[_Item], count: int) -> Generator[_Item, None, None]:
    """The same items, made on another thread up to `count` before they are asked for."""
    remaining, pool = iter(items), ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(list, islice(remaining, 1)) for _ in range(count))
        while one := coming.popleft().result():
            coming.append(pool.submit(list, islice(remaining, 1)))
            yield one.pop()
    finally:
        pool.shutdown(cancel_futures=True)


def in_turns(items: Iterable[_Item], is_small_work: Callable[[_Item], bool]) -> Iterator[_Item]:
    """The same items. After one that was many short calls, the next is made while no other thread makes such a one.

    Two threads at short calls spend their time handing each other the GIL. One that is kept waiting goes ahead.
    """
    remaining, takes_turn = iter(items), False
    while True:
        has_turn = takes_turn and _TURN.acquire(timeout=_TURN_SECONDS_MAX)
        started, worked = time.perf_counter(), time.thread_time()
        try:
            one = list(islice(remaining, 1))
        finally:
            if has_turn:
                _TURN.release()
        if not one:
            return
        # A thread that mostly waits for a server is in nobody's way.
        takes_turn = is_small_work(one[0]) and (time.thread_time() - worked) * 3 > time.perf_counter() - started
        yield one.pop()


def chunked(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk
