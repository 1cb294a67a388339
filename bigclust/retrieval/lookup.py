"""From rows to their entries in a long column, and from ids to their rows."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numcodecs import VLenUTF8

from bigclust.data import files
from bigclust.data.plain_chunks import text_content, texts_at
from bigclust.data.source import InMemory, Lazy, Source, Stored
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine.executor import Executor, current_executor

_CHUNKS_PER_TASK = 16
# Beyond this many ids, decoding a chunk is quicker than looking through its bytes for each.
_FEW_IDS = 16


def entries_at(source: Source, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """Only the chunks that hold these rows are read, and each once."""
    distinct, where = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    if not len(distinct):
        return np.zeros((0, *source.shape[1:]), source.dtype)
    if isinstance(source, InMemory | Lazy):
        return np.asarray(source.array[distinct])[where]
    calls = [(source, some) for some in _between(source.block_edges(), distinct)]
    return np.concatenate(_executor(calls).map("looking up rows", _entries, calls))[where]


def _entries(source: Stored, rows: np.ndarray) -> np.ndarray:
    edges = source.chunk_edges()
    runs = _between(rows if edges is None else edges, rows)
    return np.concatenate([source.read(int(run[0]), int(run[-1]) + 1)[run - run[0]] for run in runs])


def _between(edges: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, np.flatnonzero(np.diff(np.searchsorted(edges, rows, side="right"))) + 1)


def _executor(calls: list) -> Executor:
    return current_executor() if len(calls) > 1 else Executor()


@dataclass(frozen=True)
class TextColumn:
    """A text array that bigclust wrote, read without turning all its entries into Python strings."""

    source: ZarrArray
    location: str

    @property
    def _height(self) -> int:
        return self.source.array.chunks[0]

    def take(self, rows: Sequence[int]) -> list[str]:
        """For a few rows, this is quicker than `entries_at`."""
        distinct, where = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        chunks, numbers = np.divmod(distinct, self._height)
        texts: list[str] = []
        for chunk in np.unique(chunks).tolist():
            texts += texts_at(self._content(chunk), numbers[chunks == chunk])
        return [texts[at] for at in where.tolist()]

    def find(self, texts: Collection[str]) -> dict[str, list[int]]:
        """For each of the texts that the column holds, its first two rows."""
        chunks, wanted = range(-(-self.source.n_rows // self._height)), frozenset(texts)
        calls = [(wanted, chunks[i : i + _CHUNKS_PER_TASK]) for i in chunks[::_CHUNKS_PER_TASK]]
        found: dict[str, list[int]] = {}
        for part in _executor(calls).map("looking up ids", self._find, calls) if wanted else ():
            found |= {text: [*found.get(text, ()), *rows][:2] for text, rows in part.items()}
        return found

    def _find(self, wanted: frozenset[str], chunks: range) -> dict[str, list[int]]:
        encoded = (text.encode(errors="backslashreplace") for text in wanted)
        patterns = [len(e).to_bytes(4, "little") + e for e in encoded] if len(wanted) <= _FEW_IDS else [b""]
        found: dict[str, list[int]] = {}
        for chunk in chunks:
            content, start = self._content(chunk), chunk * self._height
            if any(pattern in content for pattern in patterns):
                for row, text in enumerate(VLenUTF8().decode(content)[: self.source.n_rows - start], start):
                    if text in wanted and len(found.setdefault(text, [])) < 2:
                        found[text].append(row)
        return found

    def _content(self, chunk: int) -> bytes:
        with suppress(OSError, ValueError, RuntimeError):
            stored = files.read(f"{self.location}/c/{chunk}")
            return text_content(stored, compressed=len(self.source.array.compressors) > 1)
        # The chunk is not as it was written. Zarr reads it, or names the fault.
        start = chunk * self._height
        strings = self.source.read(start, min(start + self._height, self.source.n_rows))
        return bytes(VLenUTF8().encode(strings.astype(object)))
