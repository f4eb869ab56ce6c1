"""How the core shares out the calls to a window classifier, which let go of the interpreter for long.

The order model's transforms are too short for that: threads that take turns at them gain nothing.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


class Hands:
    """One pair, the caller's own. The service has more to lend."""

    count = 1

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        return list(map(work, items))


ALONE = Hands()
