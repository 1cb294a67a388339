"""The unit of computation: measured on a block, merged in a fixed tree, finished by a formula."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from bigclust.data.block import Block

Partial = TypeVar("Partial")
_MOST_PIECES = 64  # as many as a checkpoint's segment has
_SMALL_PIECE = 100_000  # bytes. Copying so many costs as much as sending one more piece to another worker.


class Reduction(Generic[Partial]):
    """Its steps run on workers, may be repeated, and must leave their arguments unchanged."""

    def merge(self, parts: Sequence[Partial]) -> Partial:
        """Combine the partial results of consecutive blocks. By default they are added."""
        return added(parts)

    def finish(self, whole: Partial) -> Any:
        return whole


class Statistic(Reduction[Partial], ABC):
    @abstractmethod
    def measure(self, block: Block) -> Partial: ...


def added(parts: Sequence[Any]) -> Any:
    """The sum of numbers or arrays, or of dataclasses of them field by field."""
    first, *rest = parts
    if hasattr(first, "__dataclass_fields__"):
        return replace(first, **{f.name: added([getattr(p, f.name) for p in parts]) for f in fields(first)})
    if not rest:
        return first
    total = first + rest[0]
    for part in rest[1:]:
        total += part
    return total


def joined(parts: Sequence[Any]) -> Any:
    """Arrays end to end, or dataclasses of arrays field by field."""
    first = parts[0]
    if isinstance(first, np.ndarray):
        return np.concatenate(parts)
    if len(parts) == 1:
        return first
    return replace(
        first, **{f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(first)}
    )


def _is_small_and_joinable(pieces: Sequence[Any]) -> bool:
    size = 0
    for piece in pieces:
        for array in [getattr(piece, f.name) for f in fields(piece)] if is_dataclass(piece) else [piece]:
            if not isinstance(array, np.ndarray):
                return False
            size += array.nbytes
    return size < _SMALL_PIECE * len(pieces)


class Collection(Statistic[list[Partial]]):
    """A statistic that picks things from each block. They are copied together at the end.

    Where arrays or dataclasses of arrays are many and small, some are joined before `finish` sees them.
    """

    @abstractmethod
    def pick(self, block: Block) -> Partial: ...

    def measure(self, block: Block) -> list[Partial]:
        return [self.pick(block)]

    def merge(self, parts: Sequence[list[Partial]]) -> list[Partial]:
        pieces = [piece for part in parts for piece in part]
        if len(pieces) > _MOST_PIECES and _is_small_and_joinable(pieces):
            return [joined(pieces)]
        return pieces

    def finish(self, whole: list[Partial]) -> Any:
        return joined(whole)


class PerRow(Collection[np.ndarray]):
    """A function's entries for all the rows, in memory."""

    def __init__(self, function: Callable[[Block], np.ndarray]) -> None:
        self.function = function

    def pick(self, block: Block) -> np.ndarray:
        return self.function(block)
