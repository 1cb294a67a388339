"""Blocks as tasks get them: kept in memory, or still to be read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigclust.data.block import Block, BlockCache
from bigclust.data.preparation import Preparation
from bigclust.data.source import Stored


@dataclass(frozen=True, eq=False)
class Reader:
    """`pieces` are the features and then the named columns: stored sources, or one block's arrays."""

    preparation: Preparation | None
    names: tuple[str, ...]
    pieces: Sequence[Any]

    def unread(self, start: int, stop: int) -> "Unread":
        """A block of stored sources, without what they hold for other rows."""
        return Unread(replace(self, pieces=[each.narrowed(start, stop) for each in self.pieces]), start, stop)

    def read(self, start: int, stop: int) -> Block:
        values, *columns = (
            piece.read(start, stop) if isinstance(piece, Stored) else np.asarray(piece)
            for piece in self.pieces
        )
        named = dict(zip(self.names, columns, strict=True))
        if self.preparation:
            return self.preparation.apply(start, values, named)
        return Block(start, stop, values, named)


@dataclass(frozen=True, eq=False)
class Unread:
    """A block that the task which needs it reads, so that no worker reads ahead of its work."""

    reader: Reader
    start: int
    stop: int

    @classmethod
    def of(
        cls, preparation: Preparation | None, names: tuple[str, ...], start: int, stop: int, *pieces: Any
    ) -> "Unread":
        return cls(Reader(preparation, names, pieces), start, stop)

    def __sizeof__(self) -> int:
        return sum(getattr(piece, "nbytes", 0) for piece in self.reader.pieces)


def opened(block: Block | Unread, cache: BlockCache | None = None) -> Block:
    """A block for one task's own use."""
    if isinstance(block, Unread):
        block = block.reader.read(block.start, block.stop)
    return replace(block, cache=cache or BlockCache(0))
