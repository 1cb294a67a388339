"""From ids to rows and back, without turning a whole column of text into Python strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import fsspec
import google_crc32c
import numpy as np
from numcodecs import VLenUTF8, Zstd

from bigclust.data.locations import public_name
from bigclust.data.source import InMemory, Lazy, Source, Stored
from bigclust.engine.executor import Executor
from bigclust.errors import ChunkError
from bigclust.retrieval.loops import text_span

_CHUNKS_PER_TASK = 16
# Beyond this many ids, decoding a chunk is quicker than looking through its bytes for each.
_FEW_IDS = 16


def take(source: Source, rows: Sequence[int]) -> list[Any]:
    """A few rows of any source. No chunk is read twice."""
    if isinstance(source, InMemory | Lazy):
        return list(np.asarray(source.array[list(rows)])) if rows else []
    assert isinstance(source, Stored)
    edges, wanted = source.chunk_edges(), np.array(rows, np.int64)
    taken: dict[int, Any] = {}
    chunks = wanted if edges is None else np.searchsorted(edges, wanted, side="right")
    for chunk in np.unique(chunks):
        some = wanted[chunks == chunk]
        values = source.read(int(some.min()), int(some.max()) + 1)[some - some.min()]
        taken.update(zip(some.tolist(), values, strict=True))
    return [taken[row] for row in rows]


@dataclass(frozen=True)
class TextColumn:
    """A feature store's text array. Its chunks hold each string after its length, under zstd and crc32c."""

    source: Stored
    location: str
    height: int

    def take(self, rows: Sequence[int]) -> list[str]:
        texts = {}
        for chunk in {row // self.height for row in rows}:
            content = self._content(chunk)
            for row in (row for row in rows if row // self.height == chunk):
                if content is None:
                    texts[row] = str(self.source.read(row, row + 1)[0])
                else:
                    start, stop = text_span(np.frombuffer(content, np.uint8), row % self.height)
                    texts[row] = content[start:stop].decode()
        return [texts[row] for row in rows]

    def find(self, texts: Sequence[str], executor: Executor) -> dict[str, list[int]]:
        """All the rows that hold each text."""
        chunks = range(-(-self.source.n_rows // self.height))
        calls = [(tuple(texts), chunks[i : i + _CHUNKS_PER_TASK]) for i in chunks[::_CHUNKS_PER_TASK]]
        rows: dict[str, list[int]] = {text: [] for text in texts}
        for part in executor.map("looking up ids", self._find, calls):
            for text, row in part:
                rows[text].append(row)
        return rows

    def _find(self, texts: Sequence[str], chunks: range) -> list[tuple[str, int]]:
        encoded = [text.encode(errors="backslashreplace") for text in texts]
        patterns = [len(text).to_bytes(4, "little") + text for text in encoded]
        wanted, found = set(texts), []
        for chunk in chunks:
            content = self._content(chunk)
            if content is None or len(texts) > _FEW_IDS or any(pattern in content for pattern in patterns):
                strings = enumerate(self._strings(chunk, content), chunk * self.height)
                found += [(text, row) for row, text in strings if text in wanted]
        return found

    def _content(self, chunk: int) -> bytes | None:
        """None if the chunk is not as ingest wrote it. Zarr then reads it, or names the fault."""
        files, path = fsspec.url_to_fs(f"{self.location}/c/{chunk}")
        try:
            stored = files.cat_file(path)
            intact = google_crc32c.value(stored[:-4]).to_bytes(4, "little") == stored[-4:]
            return bytes(Zstd().decode(stored[:-4])) if intact else None
        except FileNotFoundError:
            raise ChunkError(
                f"Chunk c/{chunk} of {public_name(self.location)} is absent. Restore it, or ingest again."
            ) from None
        except (OSError, RuntimeError):
            return None

    def _strings(self, chunk: int, content: bytes | None) -> np.ndarray:
        start, stop = chunk * self.height, min((chunk + 1) * self.height, self.source.n_rows)
        return (
            self.source.read(start, stop) if content is None else VLenUTF8().decode(content)[: stop - start]
        )
