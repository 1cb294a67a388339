"""From rows to their entries in a long column, and from ids to their rows."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import TypeGuard

import numpy as np
from numcodecs import VLenUTF8
from zarr.core.sync import sync
from zarr.storage import LocalStore, StorePath

from bigclust.data.plain_chunks import text_content, texts_at
from bigclust.data.source import InMemory, Lazy, Source, Stored
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine.executor import Executor, current_executor

_MOST_TASKS = 256  # A scheduler spends a millisecond on each.
_FEW_IDS = 16  # Beyond this many, decoding a chunk is quicker than looking through its bytes for each.
_FEW_TEXTS = 50_000  # Decoding so many is quicker than loading the kernel that picks some out.
_TEXT_CODECS = (["vlen-utf8", "crc32c"], ["vlen-utf8", "zstd", "crc32c"])  # as bigclust writes text


def entries_at(source: Source, rows: Sequence[int] | np.ndarray) -> np.ndarray:
    """Only the chunks that hold these rows are read, and each once."""
    distinct, where = np.unique(np.asarray(rows, np.int64), return_inverse=True)
    if not len(distinct):
        return np.zeros((0, *source.shape[1:]), source.dtype)
    if isinstance(source, InMemory | Lazy):
        return np.asarray(source.array[distinct])[where]
    edges = source.block_edges()
    calls = [(source, some) for some in _between(edges[:: -(-len(edges) // _MOST_TASKS)], distinct)]
    return np.concatenate(_executor(calls).map("looking up rows", _entries, calls))[where]


def _entries(source: Stored, rows: np.ndarray) -> np.ndarray:
    def of_chunk(own: np.ndarray) -> np.ndarray:
        if _is_long_text(source):
            chunks, numbers = np.divmod(own, source.array.chunks[0])
            return np.array(texts_at(_text_bytes(source, int(chunks[0])), numbers), source.dtype)
        return source.read(int(own[0]), int(own[-1]) + 1)[own - own[0]]

    edges = source.chunk_edges()
    return np.concatenate([of_chunk(own) for own in _between(rows if edges is None else edges, rows)])


def entries_between(source: Stored, start: int, stop: int) -> np.ndarray:
    """As `source.read`, but text stays in Python's strings, which Arrow takes and Zarr would convert."""
    if not _is_long_text(source) or start >= stop:
        return source.read(start, stop)
    height = source.array.chunks[0]
    chunks = range(start // height, -(-stop // height))
    texts = np.concatenate([VLenUTF8().decode(_text_bytes(source, chunk)) for chunk in chunks])
    return texts[start % height :][: stop - start]


def _between(edges: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
    return np.split(rows, np.flatnonzero(np.diff(np.searchsorted(edges, rows, side="right"))) + 1)


def _executor(calls: list) -> Executor:
    return current_executor() if len(calls) > 1 else Executor()


def rows_with(column: ZarrArray, texts: Collection[str]) -> dict[str, list[int]]:
    """For each of the texts that the column holds, its first two rows."""
    chunks, wanted = range(len(column.chunk_edges()) - 1), frozenset(texts)
    size = max(16, -(-len(chunks) // _MOST_TASKS))
    calls = [(column, wanted, chunks[first : first + size]) for first in chunks[::size]]
    found: dict[str, list[int]] = {}
    for part in _executor(calls).map("looking up ids", _rows_with, calls) if wanted else ():
        found |= {text: [*found.get(text, ()), *rows][:2] for text, rows in part.items()}
    return found


def _rows_with(column: ZarrArray, wanted: frozenset[str], chunks: range) -> dict[str, list[int]]:
    encoded = (text.encode(errors="backslashreplace") for text in wanted)
    patterns = [len(e).to_bytes(4, "little") + e for e in encoded] if len(wanted) <= _FEW_IDS else [b""]
    found: dict[str, list[int]] = {}
    for chunk in chunks:
        content, start = _text_bytes(column, chunk), chunk * column.array.chunks[0]
        if any(pattern in content for pattern in patterns):
            for row, text in enumerate(VLenUTF8().decode(content)[: column.n_rows - start], start):
                if text in wanted and len(found.setdefault(text, [])) < 2:
                    found[text].append(row)
    return found


def _is_long_text(source: Stored) -> TypeGuard[ZarrArray]:
    return isinstance(source, ZarrArray) and source.n_rows > _FEW_TEXTS and _codecs(source) in _TEXT_CODECS


def _codecs(column: ZarrArray) -> list[object]:
    return [codec.to_dict()["name"] for codec in getattr(column.array.metadata, "codecs", ())]


def _text_bytes(column: ZarrArray, chunk: int) -> bytes:
    """A chunk in vlen-utf8, without making a Python string of every entry."""
    array, codecs = column.array, _codecs(column)
    with suppress(OSError, ValueError, RuntimeError):
        if codecs in _TEXT_CODECS:
            stored = _file(array.store_path / array.metadata.encode_chunk_key((chunk,)))
            return text_content(stored, compressed="zstd" in codecs)
    # The chunk is not as bigclust writes it. Zarr reads it, or names the fault.
    start = chunk * array.chunks[0]
    return bytes(VLenUTF8().encode(column.read(start, start + array.chunks[0]).astype(object)))


def _file(path: StorePath) -> bytes:
    if isinstance(path.store, LocalStore):  # Zarr would go through two other threads.
        return (path.store.root / path.path).read_bytes()
    if (content := sync(path.get())) is None:
        raise FileNotFoundError(path)
    return content.to_bytes()
