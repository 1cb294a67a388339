"""A shortcut for the usual Zarr array on a disk: raw or zstd chunks, with or without checksums.

Zarr's own reader spends 0.4 ms on each chunk and copies it once more. It remains the judge of all else,
including any chunk that the shortcut cannot read.
"""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import google_crc32c
import numcodecs.zstd
import numpy as np
import zarr

_CODECS = (["bytes"], ["bytes", "zstd"], ["bytes", "crc32c"], ["bytes", "zstd", "crc32c"])


@dataclass(frozen=True)
class PlainChunks:
    folder: Path
    array: zarr.Array
    codecs: list[str]

    @classmethod
    def of(cls, array: zarr.Array) -> "PlainChunks | None":
        codecs: list[Any] = [codec.to_dict() for codec in getattr(array.metadata, "codecs", ())]
        names, store, dtype = [codec["name"] for codec in codecs], array.store, array.dtype
        if type(store) is not zarr.storage.LocalStore or names not in _CODECS or dtype.kind not in "iuf":
            return None
        is_native = codecs[0].get("configuration", {}).get("endian", sys.byteorder) == sys.byteorder
        return cls(store.root / array.path, array, names) if is_native and dtype.isnative else None

    def fill(
        self, out: np.ndarray, start: int, chunks: Iterable[tuple[tuple[int, ...], tuple[slice, ...]]]
    ) -> None:
        """`out` begins at row `start`. Each chunk comes with the part of the array that is wanted from it."""
        shape = self.array.chunks
        for chunk, region in chunks:
            target = out[region[0].start - start : region[0].stop - start, *region[1:]]
            in_place = target.shape == shape and target.flags.c_contiguous
            whole = target if in_place else np.empty(shape, out.dtype)
            self._decode(
                f"{self.folder}/{self.array.metadata.encode_chunk_key(chunk)}",
                whole.reshape(-1).view(np.uint8),
            )
            if not in_place:
                corner = [number * size for number, size in zip(chunk, shape, strict=True)]
                target[:] = whole[
                    *(slice(p.start - at, p.stop - at) for p, at in zip(region, corner, strict=True))
                ]

    def _decode(self, path: str, out: np.ndarray) -> None:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib costs as much as a small chunk)
            content = np.frombuffer(file.read(), np.uint8)
        if "crc32c" in self.codecs:
            content, checksum = content[:-4], content[-4:]
            if google_crc32c.value(content).to_bytes(4, "little") != checksum.tobytes():
                raise ValueError("the checksum is wrong")
        if "zstd" in self.codecs:
            # numcodecs does not say how much it wrote, so a mark at the end must vanish.
            for mark in (0xA5, 0x5A):
                out[-1] = mark
                numcodecs.zstd.decompress(content, out)
                if out[-1] != mark:
                    return
            raise ValueError("the chunk is too short")
        else:
            out[:] = content.reshape(out.shape)
