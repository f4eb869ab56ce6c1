"""How the core shares out the work that lets go of the interpreter: long transforms, and models."""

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
