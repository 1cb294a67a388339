"""Streams batches of rows into a feature store, and commits last."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import google_crc32c
import locket
import numpy as np
import zarr
from numpy.typing import ArrayLike
from zarr.codecs import BytesCodec, Crc32cCodec, ZstdCodec

from bigclust.data.feature_store import (
    FORMAT_VERSION,
    RECORD,
    FeatureStore,
    Layout,
    Location,
    is_feature_store,
)
from bigclust.errors import InputError
from bigclust.ingest.chunk_files import Appender, as_strings
from bigclust.ingest.repeats import Repeats

CHUNK_BYTES = 8 << 20
TEXT_CHUNK_ROWS = 1 << 15
_NO_COINCIDENCE = 10  # So many rows with the same features are the same rows.


@contextmanager
def write_store(
    out: Location, layout: Layout, *, notes: Sequence[str] = (), append: bool = False, overwrite: bool = False
) -> Iterator[StoreWriter]:
    """Yield a writer whose rows are committed when the block ends without an error.

    A new store is built beside `out` and moved there when it is whole. Appending to nothing makes one.
    """
    path = check_destination(out, append=append, overwrite=overwrite)
    with _work_folder(path) as work:
        if append and is_feature_store(path):
            old = FeatureStore.open(path)
            if replace(layout, dtype=old.layout.dtype) != old.layout:
                raise InputError(f"The new rows' columns are not those of {path}. Write them to a new store.")
            writer = StoreWriter(path, old.layout, old.notes, old.rows, old.parts)
            writer.classes.update(old.classes)
            try:
                yield writer
                writer._commit()
            finally:
                writer._trim(FeatureStore.open(path).rows)
        else:
            _create_arrays(work / "new", layout)
            writer = StoreWriter(work / "new", layout, notes)
            yield writer
            writer._commit()
            if check_destination(path, overwrite=overwrite).exists():
                path.rename(work / "old")
            (work / "new").rename(path)


def check_destination(out: Location, *, append: bool = False, overwrite: bool = False) -> Path:
    """The absolute path of `out`, if a store may be written there."""
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one of them.")
    if "://" in os.fspath(out):
        raise InputError(f"Cannot ingest to the URL {out}. Write the store to a folder, then copy it there.")
    path = Path(out).expanduser().resolve()
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return path
    if not is_feature_store(path):
        raise InputError(f"{path} exists and is not a bigclust feature store. Choose another output path.")
    if overwrite:
        ours = {"zarr.json", "features", "feature", *FeatureStore.open(path).layout.text_arrays()}
        if foreign := sorted({entry.name for entry in path.iterdir()} - ours):
            raise InputError(
                f"{path} holds {foreign[0]!r}, which bigclust did not write. Move it away first."
            )
    elif not append:
        raise InputError(f"{path} is already a feature store. Use --append to add to it, or --overwrite.")
    return path


class StoreWriter:
    """Takes batches of any size and writes whole chunks. Add to `notes` what users should be told."""

    def __init__(
        self, path: Path, layout: Layout, notes: Sequence[str], rows: int = 0, parts: Sequence[str] = ()
    ) -> None:
        self.layout = layout
        self.notes = list(notes)
        self.classes: set[str] = set()
        self.rows = self._part_start = rows
        self._part_rows = 0  # of the present file, with those that were passed over
        self._parts = list(parts)
        self._earlier = set(parts)
        # The row count and the features' checksum, with which each fingerprint begins.
        self._earlier_features = {part[: part.index(":") + 9] for part in parts}
        self._earlier_counts = np.unique([int(part.partition(":")[0]) for part in parts]).astype(int)
        self._repeats = Repeats(rows)
        self._group = zarr.open_group(path, mode="r+", use_consolidated=False)
        self._tails = {name: Appender(path / name, rows) for name in ["features", *layout.text_arrays()]}

    def write(
        self,
        features: ArrayLike,
        *,
        ids: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        kept: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Add rows. Give exactly the text columns that the layout has, each as strings, one for each row."""
        matrix = np.ascontiguousarray(features, dtype=self.layout.dtype)
        arrays = self.layout.kept_arrays()
        given = {"id": ids, "truth": truth} | {arrays[name]: text for name, text in (kept or {}).items()}
        texts = {name: as_strings(text) for name, text in given.items() if text is not None}
        if (
            matrix.shape[1:] != (len(self.layout.columns),)
            or set(texts) != set(self.layout.text_arrays())
            or any(len(text) != len(matrix) for text in texts.values())
        ):
            raise ValueError("The batch does not have the layout's columns, each with one value a row.")
        if "truth" in texts:
            self.classes.update(texts["truth"].unique().to_pylist())
        columns, start = {"features": matrix, **texts}, 0
        for stop in self._ends_of_earlier_files(matrix):
            self._add(columns, start, start := stop)
            self._pass_over()
        self._add(columns, start, len(matrix))

    def end_part(self) -> int:
        """Mark the end of one file's rows. Returns how many were passed over, because the file is, or begins
        with, one that an earlier commit holds."""
        added = self.rows - self._part_start
        if added:
            self._parts.append(self._fingerprint())
        passed_over, self._part_start, self._part_rows = self._part_rows - added, self.rows, 0
        for tail in self._tails.values():
            tail.checksum = 0
        return passed_over

    def check_ids(self) -> list[str]:
        """Notes on repeated ids. Raises if new rows have those of stored ones."""
        if (ids := self._tails.get("id")) is None:
            return []
        ids.flush()
        return self._repeats.check(self.rows, ids.read)

    def _add(self, columns: Mapping[str, Any], start: int, stop: int) -> None:
        for name, values in columns.items():
            self._tails[name].extend(values[start:stop])
        if "id" in columns:
            self._repeats.add(self.rows, columns["id"][start:stop])
        self.rows += stop - start
        self._part_rows += stop - start

    def _fingerprint(self) -> str:
        return f"{self._part_rows}:" + "".join(f"{tail.checksum:08x}" for tail in self._tails.values())

    def _ends_of_earlier_files(self, matrix: np.ndarray) -> list[int]:
        """Where in this batch the file's features so far are all those of an earlier file."""
        stops, ends = self._earlier_counts - self._part_rows, []
        checksum = self._tails["features"].checksum
        for start, stop in pairwise([0, *stops[(stops > 0) & (stops <= len(matrix))].tolist()]):
            checksum = google_crc32c.extend(checksum, matrix[start:stop].tobytes())
            if f"{self._part_rows + stop}:{checksum:08x}" in self._earlier_features:
                ends.append(stop)
        return ends

    def _pass_over(self) -> None:
        """Drop the file's rows so far, if their text too is that of an earlier file."""
        if self._fingerprint() in self._earlier:
            self.rows = self._part_start
            for tail in self._tails.values():
                tail.flush()
                tail.seek(self.rows)
        elif "id" not in self._tails and self._part_rows >= _NO_COINCIDENCE:
            raise InputError(
                f"The store already holds the features of a file's first {self._part_rows:,} rows, with "
                "other text beside them, so nothing was added. Append only the new rows or, to take in the "
                "edits, ingest all again with --overwrite."
            )

    def _commit(self) -> None:
        self.end_part()
        if not self.rows:
            raise InputError("There are no rows to store. Check that the source holds data.")
        for tail in self._tails.values():
            tail.flush()
        self._trim(self.rows)
        record: dict[str, Any] = {
            "format_version": FORMAT_VERSION,
            "rows": self.rows,
            "layout": self.layout.to_json(),
            "notes": self.notes,
            "parts": self._parts,
            "classes": sorted(self.classes - {""}),
        }
        self._group.update_attributes({RECORD: record})

    def _trim(self, rows: int) -> None:
        for tail in self._tails.values():
            tail.cut(rows)


def _create_arrays(path: Path, layout: Layout) -> None:
    group = zarr.create_group(path, zarr_format=3)
    width = len(layout.columns)
    most_rows = CHUNK_BYTES // (width * np.dtype(layout.dtype).itemsize)
    group.create_array(
        "features",
        shape=(0, width),
        chunks=(1 << most_rows.bit_length() - 1, width),
        dtype=layout.dtype,
        fill_value=np.nan,
        serializer=BytesCodec(endian=sys.byteorder),
        compressors=[Crc32cCodec()],
        dimension_names=["row", "feature"],
    )
    text: dict[str, Any] = {"dtype": str, "compressors": [ZstdCodec(level=1), Crc32cCodec()]}
    names = group.create_array(
        "feature", shape=(width,), chunks=(width,), dimension_names=["feature"], **text
    )
    names.with_config({"write_empty_chunks": True})[:] = np.array(layout.columns, dtype=object)
    for name in layout.text_arrays():
        group.create_array(name, shape=(0,), chunks=(TEXT_CHUNK_ROWS,), dimension_names=["row"], **text)


@contextmanager
def _work_folder(store: Path) -> Iterator[Path]:
    """A folder beside the store, locked against a second writer and cleared of what a killed one left."""
    work = store.with_name(f".{store.name}.bigclust-writing")
    work.mkdir(parents=True, exist_ok=True)
    try:
        (lock := locket.lock_file(work / "lock", timeout=0)).acquire()
    except locket.LockError:
        raise InputError(f"Another ingest is writing {store}. Wait until it ends.") from None
    try:
        for leftover in ("new", "old"):
            shutil.rmtree(work / leftover, ignore_errors=True)
        yield work
    finally:
        shutil.rmtree(work, ignore_errors=True)
        lock.release()
