"""Where a store is written: what may be replaced, the lock, and the folder in which a new one is built."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigclust.data import files, locks, transaction
from bigclust.data.feature_store import PICTURES, FeatureStore, Location, is_feature_store
from bigclust.data.locations import is_remote, output_location
from bigclust.data.source import is_path
from bigclust.errors import InputError


@dataclass(frozen=True)
class Destination:
    """A store's path, which no other writer holds."""

    path: Path
    work: Path  # a folder beside it, for whatever the writer needs meanwhile
    old: FeatureStore | None  # the store that rows are added to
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
        if not check_destination(self.path, overwrite=self.overwrite).exists():
            self.aside.rename(self.path)
            return files.sync(self.path.parent)
        with transaction.replacing(str(self.path), "zarr.json", lambda: _entries(self.path)) as hidden:
            Path(hidden).rmdir()
            self.aside.rename(hidden)


@contextmanager
def locked(out: Location, *, append: bool = False, overwrite: bool = False) -> Iterator[Destination]:
    """Only a checkpoint outlives the block in the work folder."""
    path = check_destination(out, append=append, overwrite=overwrite)
    work = path.with_name(f".{path.name}.bigclust-writing")
    with ExitStack() as stack:
        stack.callback(_remove_if_empty, work)
        try:
            stack.enter_context(locks.locked(str(work)))
        except locks.BusyError:
            raise InputError(f"Another ingest is writing {path}. Wait until it ends.") from None
        stack.enter_context(files.explaining(str(path)))
        stack.callback(_tidy, work)
        check_destination(path, append=append, overwrite=overwrite)
        files.remove(str(path / transaction.ASIDE))  # left by a kill
        (work / "scratch").mkdir(exist_ok=True)
        old = FeatureStore.open(path) if append and is_feature_store(path) else None
        yield Destination(path, work, old, overwrite)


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


def check_destination(out: Location, *, append: bool = False, overwrite: bool = False) -> Path:
    """The absolute path of `out`, if a store may be written there."""
    if append and overwrite:
        raise InputError("--append and --overwrite contradict each other. Give one of them.")
    if is_remote(location := output_location(out)):
        raise InputError(f"Cannot ingest to the URL {out}. Write the store to a folder, then copy it there.")
    path = Path(location).resolve()
    is_store = is_feature_store(path)
    if not path.exists() or (path.is_dir() and not _entries(path)):
        return path
    if not is_store:
        raise InputError(f"{path} exists and is not a bigclust feature store. Choose another output path.")
    if overwrite:
        arrays = FeatureStore.open(path).layout.kept_arrays().values()
        ours = {"zarr.json", "features", "feature", "id", "truth", PICTURES, *arrays}
        names = set(_entries(path)) - ours
        if foreign := [
            name for name in names if not name.startswith("_column_") and not name.endswith(files.PARTIAL)
        ]:
            raise InputError(
                f"{path} holds {min(foreign)!r}, which bigclust did not write. Move it away first."
            )
    elif not append:
        raise InputError(f"{path} is already a feature store. Use --append to add to it, or --overwrite.")
    return path


def refuse_own_input(out: Location, inputs: Iterable[Any]) -> None:
    """No input may lie in the store, however its path is spelled, even behind an open Zarr array."""
    places = (getattr(getattr(each, "store", None), "root", each) for each in inputs)
    paths = [os.path.expanduser(each).removeprefix("file://") for each in places if is_path(each)]  # noqa: PTH111
    if files.first_inside(filter(os.path.exists, paths), [output_location(out)]):
        raise InputError(f"{out} is both a source and the output. Choose another output path.")
