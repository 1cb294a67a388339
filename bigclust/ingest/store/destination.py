"""Where a store is written: what may be replaced, the lock, and the folder in which a new one is built."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigclust.data import files, locks, transaction
from bigclust.data.feature_store import PICTURES, FeatureStore, is_feature_store
from bigclust.data.locations import output_location
from bigclust.data.source import absolute, is_path
from bigclust.errors import InputError
from bigclust.options import Location


@dataclass(frozen=True)
class Destination:
    """A store's path, which no other writer holds."""

    path: Path
    work: Path  # a folder beside it, for whatever the writer needs meanwhile
    old: FeatureStore | None  # the store that rows are added to
    append: bool
    overwrite: bool

    @property
    def aside(self) -> Path:
        return self.work / "new"

    @property
    def scratch(self) -> Path:
        return self.work / "scratch"

    def mark_checkpoint(self, job: str) -> None:
        """The store that is being built has been committed, and the same job may go on from it."""
        files.write(str(self.work / "checkpoint"), job.encode())

    def checkpoint(self, job: str | None, digests: Sequence[str | None]) -> FeatureStore | None:
        """What this job had stored when it stopped, if those files are still the first, and unchanged."""
        mark = self.work / "checkpoint"
        if mark.exists() and mark.read_text() == job and is_feature_store(self.aside):
            begun = FeatureStore.open(self.aside)
            if begun.files == tuple(digests[: len(begun.files)]):
                return begun
        mark.unlink(missing_ok=True)
        return None

    def move_in(self) -> None:
        """A new path takes one rename. An old store changes by a redo log, which any reader finishes."""
        _check(self.path, False, self.overwrite)
        if not self.path.exists():
            self.aside.rename(self.path)
            return files.sync(self.path.parent)
        with transaction.replacing(str(self.path), "zarr.json", lambda: _entries(self.path)) as hidden:
            Path(hidden).rmdir()
            self.aside.rename(hidden)


@contextmanager
def locked(out: Location, inputs: Iterable[Any], append: bool, overwrite: bool) -> Iterator[Destination]:
    """Only a checkpoint outlives the block in the work folder."""
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one of them.")
    _check(path := Path(output_location(out)).resolve(), append, overwrite)
    # However an input's path is spelled, even behind an open Zarr array.
    roots = filter(is_path, (getattr(getattr(each, "store", None), "root", each) for each in inputs))
    if path.exists() and files.first_inside(filter(os.path.exists, map(absolute, roots)), [str(path)]):
        raise InputError(f"{out} is both a source and the output. Choose another output path.")
    work = path.with_name(f".{path.name}.bigclust-writing")
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, work)
        try:
            stack.enter_context(locks.locked(str(work)))
        except locks.BusyError:
            raise InputError(f"Another ingest is writing {path}. Wait until it ends.") from None
        stack.enter_context(files.explaining(str(path)))
        stack.callback(_tidy, work)
        _check(path, append, overwrite)
        files.remove(str(path / transaction.ASIDE))  # left by a kill, as are these
        for unfinished in list(path.rglob(f"*.{'[0-9a-f]' * 32}{files.PARTIAL}")):
            unfinished.unlink()
        (work / "scratch").mkdir(exist_ok=True)
        old = FeatureStore.open(path) if append and is_feature_store(path) else None
        yield Destination(path, work, old, append, overwrite)


def _tidy(work: Path) -> None:
    with suppress(OSError):
        can_resume = (work / "checkpoint").exists() and (work / "new").exists()
        for name in {"scratch"} if can_resume else files.names_in(str(work)) - {locks.LOCK}:
            files.remove(str(work / name))


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _entries(folder: Path) -> list[str]:
    return sorted(name for name in files.names_in(str(folder)) if not transaction.is_internal(name))


def _check(path: Path, append: bool, overwrite: bool) -> None:
    """Raises unless a store may be written there."""
    is_store = is_feature_store(path)
    if not path.exists() or (path.is_dir() and not _entries(path)):
        return
    if not is_store:
        raise InputError(f"{path} exists and is not a bigclust feature store. Choose another output path.")
    if not (append or overwrite):
        raise InputError(f"{path} is already a feature store. Use --append to add to it, or --overwrite.")
    if overwrite:
        arrays = FeatureStore.open(path).layout.kept_arrays().values()
        for name in _entries(path):
            is_ours = name in ("zarr.json", "features", "feature", "id", "truth", PICTURES, *arrays)
            if not (is_ours or name.startswith("_column_") or name.endswith(files.PARTIAL)):
                raise InputError(f"{path} holds {name!r}, which bigclust did not write. Move it away first.")
