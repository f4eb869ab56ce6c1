"""Threads for the other cores. They cost CPU of their own, so they work only while one core falls behind."""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

from bearingd.core.hands import ALONE, Hands, Item, Result

BEHIND_S = 1.5  # of work without a break
STAY_S = 10.0
MAX_THREADS = 4  # more would only queue for the interpreter


class Crew(Hands):
    def __init__(self) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        self.count = min(cores or 1, MAX_THREADS)
        self._busy_since, self._needed_until = math.inf, -math.inf
        self._pool = ThreadPoolExecutor(self.count, "crew")  # which starts no thread until it has work

    def hands(self, busy: bool, now: float) -> Hands:
        """For the next step. `busy`: the last one left work undone."""
        self._busy_since = min(self._busy_since, now) if busy else math.inf
        if now - self._busy_since > BEHIND_S and self.count > 1:
            self._needed_until = now + STAY_S
        return self if now < self._needed_until else ALONE

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        if len(items := list(items)) < 2:
            return super().map(work, items)
        # numpy's settings travel in the context.
        tasks = [self._pool.submit(copy_context().run, work, item) for item in items]
        return [task.result() for task in tasks]

    def close(self) -> None:
        self._pool.shutdown()
