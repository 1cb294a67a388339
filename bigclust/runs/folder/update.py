"""Locking a finished folder, and changing several of its files as one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self

from bigclust.data import files, locks, storage, transaction
from bigclust.data.locations import output_location, public_name, reaching
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.runs.folder.manifest import LABELS, MANIFEST, SUMMARY, Manifest, digest


class Folder:
    """The folder of a finished run. `JobFolder` is one that a job is writing."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = output_location(location)
        self.name = public_name(self.location)
        with reaching(self.location):
            files.at(self.location)
        self._old = Manifest()
        self._confirm_lock: locks.Confirm = lambda: None

    def __truediv__(self, name: str) -> str:
        return f"{self.location}/{name}"

    def has(self, name: str) -> bool:
        return files.exists(self / name)

    @contextmanager
    def locked(self, wait: float = 0) -> Iterator[Self]:
        """Be the only writer, after `wait` seconds at most, and finish a commit that was cut short."""
        with locks.locked(self.location, wait, watcher().say) as self._confirm_lock:
            transaction.recover(self.location)
            yield self

    def reopen(self, names: Sequence[str]) -> None:
        """Take up the finished job, whose entries `names` are about to be revised."""
        if not (manifest := Manifest.read(self.location)):
            raise InputError(f"{self.name} has no {MANIFEST}. Name the folder that `bigclust run` wrote.")
        self._old = manifest
        for name in names:
            if name != LABELS and self.has(name) and not self.is_untouched(name):
                raise InputError(
                    f"{self.name}/{name} was edited, and new labels would replace it. Restore it or, if it "
                    "is the report, move it away."
                )

    def is_untouched(self, name: str) -> bool:
        """Whether the entry is as bigclust wrote it."""
        return self._old.is_untouched(self.location, name)

    def revise(self, summary: Any, contents: Mapping[str, bytes]) -> Any:
        """Replace these files as one, and the summary unless it is None. Returns the summary.

        Only they are sealed anew, so that an edit to any other still shows.
        """
        contents = dict(contents) if summary is None else {**contents, SUMMARY: storage.to_json(summary)}
        # A table may have been saved by its editor since the caller looked.
        edited = [name for name in contents if name.endswith(".csv") and not self.is_untouched(name)]
        self._old.entries.update({name: digest(content) for name, content in contents.items()})
        contents = {MANIFEST: storage.to_json(self._old), **contents}
        with transaction.building(self.location) as aside:
            for name, content in contents.items():
                files.write(f"{aside}/{name}", content)
            self._confirm_lock()
        transaction.commit(self.location, transaction.ASIDE, list(contents), edited=edited)
        return summary
