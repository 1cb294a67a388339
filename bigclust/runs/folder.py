"""A run's folder: who may write to it, what bigclust wrote there, and where an interrupted run stopped.

`run.json` is written first. It holds a fingerprint of the data and settings, and a digest of each
finished entry, so that nothing that a person added or edited is ever removed.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

import fsspec

from bigclust.data import storage
from bigclust.data.locations import public_name, reaching
from bigclust.data.source import absolute
from bigclust.engine import checkpoints, packing, worker_checks
from bigclust.errors import InputError
from bigclust.records import plain
from bigclust.runs import locks

FORMAT_VERSION = 1
SUMMARY, _RECORD, _CHECKPOINTS = "summary.json", "run.json", "checkpoints"
_LITTER = re.compile(
    rf".*\.[0-9a-f]{{32}}{storage.PARTIAL}|{worker_checks.PROBE}[0-9a-f]{{32}}"
)  # of a killed run
T = TypeVar("T")


def read_summary(location: Any) -> dict[str, Any]:
    summary = storage.read_record(f"{absolute(location)}/{SUMMARY}", FORMAT_VERSION)
    if summary is None:
        raise InputError(
            f"There is no finished run at {public_name(absolute(location))}. Check the path or, if the run "
            "was interrupted, repeat its command."
        )
    return summary


class Folder:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = absolute(location).rstrip("/")
        self.name = public_name(self.location)
        with reaching(self.location):
            self._files, self._path = fsspec.url_to_fs(self.location)
        self._record: dict[str, Any] = {}
        self._confirm_lock: Callable[[], None] = lambda: None
        self._is_required = False
        self.is_resumed = False

    def __truediv__(self, name: str) -> str:
        return f"{self.location}/{name}"

    @property
    def identity(self) -> dict[str, Any]:
        """The job's fingerprint of its `data`, and its settings."""
        return self._record["identity"]

    def has(self, name: str) -> bool:
        self._files.invalidate_cache()  # Workers write here too.
        return self._files.exists(f"{self._path}/{name}")

    @contextmanager
    def locked(self) -> Iterator[None]:
        with locks.locked(self.location) as self._confirm_lock:
            yield

    def require_workers(self) -> None:
        """Name any worker that cannot write here."""
        if not self._is_required:
            self._is_required = True
            worker_checks.require_output(self.location, locks.LOCK)

    def open_for(self, identity: dict[str, Any], outputs: Sequence[str], overwrite: bool) -> None:
        """Start a job that will write `outputs`, or go on with it if the folder holds the same job."""
        identity = json.loads(json.dumps(plain(identity)))
        self._files.invalidate_cache()
        listing = self._files.ls(self._path, detail=False) if self._files.exists(self._path) else []
        present = {entry.rstrip("/").rpartition("/")[2] for entry in listing}
        present = {name for name in present - {locks.LOCK} if not _LITTER.fullmatch(name)}
        self._record = self._old_record() if _RECORD in present else {"identity": None, "entries": {}}
        if self.identity == identity and not overwrite:
            self.is_resumed = True
            return
        if present and not overwrite:
            raise InputError(
                f"{self.name} {_holds(self.identity, identity)}. Choose another folder, or pass --overwrite."
            )
        written = set(filter(self.is_untouched, present))
        if in_the_way := sorted(present.intersection([*outputs, SUMMARY, _CHECKPOINTS]) - written):
            raise InputError(
                f"{self.name}/{in_the_way[0]} was edited, or bigclust did not write it, so --overwrite "
                "will not remove it. Move it away, or choose another folder."
            )
        self._remove(sorted(written, key=lambda name: name != SUMMARY))
        self._record = {"format_version": FORMAT_VERSION, "identity": identity, "entries": {}}
        self._save()

    def _old_record(self) -> dict[str, Any]:
        if not (record := storage.read_record(self / _RECORD, FORMAT_VERSION)):
            raise InputError(f"{self.name} has no {_RECORD}. Name the folder that `bigclust run` wrote.")
        return record

    def abandon(self) -> None:
        """Remove an unfinished job that bad input has stopped, so that the corrected one can start."""
        self._confirm_lock()
        self._remove([name for name in self._record["entries"] if self.has(name)] + [_RECORD])

    def claim(self, name: str) -> str:
        """The location of an entry that is about to be written."""
        self._record["entries"][name] = None
        self._save()
        return self / name

    @contextmanager
    def writing(self, name: str) -> Iterator[str]:
        """The location of a store that workers fill. What an interrupted attempt finished stays."""
        stored, parts = self.has(name), f"{_CHECKPOINTS}/{name}"
        files = [path.removeprefix(f"{self._path}/") for path in self._files.find(f"{self._path}/{name}")]
        self._remove([*filter(_LITTER.fullmatch, files), *[parts] * (not stored and self.has(parts))])
        location = self.claim(name)
        with self._journal(name):
            yield location

    def _journal(self, stage: str) -> AbstractContextManager[None]:
        if _CHECKPOINTS not in self._record["entries"]:
            self.claim(_CHECKPOINTS)
        return checkpoints.kept_in(self / f"{_CHECKPOINTS}/{stage}")

    def checkpointed(self, stage: str, compute: Callable[[], T], rows: Any = None) -> T:
        """A stage's result, from an earlier attempt if one got this far.

        If the stage reads `rows`, pass them, so that their `reads` include those of an earlier attempt.
        """
        name, parts = f"{_CHECKPOINTS}/{stage}.npz", f"{_CHECKPOINTS}/{stage}"
        before, is_done = rows.reads if rows else 0, self.has(name)
        if not is_done:
            with self._journal(stage):
                content = compute()
            self._confirm_lock()
            storage.write_bytes(self / name, packing.pack((content, rows.reads - before if rows else 0)))
            self._remove([parts] * self.has(parts))
        # Read back even when fresh, so that a resumed run goes on from the very same values.
        content, reads = packing.unpack(storage.read_bytes(self / name), self / name)
        if rows and is_done:
            rows.reads += reads
        return content

    def finish(self, summary: dict[str, Any]) -> dict[str, Any]:
        """Seal the entries and write the summary, which marks the job as finished."""
        summary = plain({"format_version": FORMAT_VERSION, **summary})
        entries, text = self._record["entries"], storage.to_json(summary)
        entries.update({name: self._digest(name) for name in entries if name not in (_CHECKPOINTS, SUMMARY)})
        entries[SUMMARY] = _digest({"": text})
        self._save()
        storage.write_bytes(self / SUMMARY, text)
        self._remove([_CHECKPOINTS] * self.has(_CHECKPOINTS))
        return summary

    def reopen(self, names: Sequence[str]) -> None:
        """Take up a finished job, whose entries `names` are about to be revised."""
        self._record = self._old_record()
        for name in names:
            if self.has(name) and not self.is_untouched(name):
                raise InputError(
                    f"{self.name}/{name} was edited, and new labels would replace it. Restore it or, if it "
                    "is the report, move it away."
                )

    def is_untouched(self, name: str) -> bool:
        """Whether the entry is as bigclust wrote it, or left it unfinished."""
        entries = self._record["entries"]
        return name in entries and (entries[name] is None or entries[name] == self._digest(name))

    def revise(self, summary: dict[str, Any], files: Mapping[str, bytes]) -> dict[str, Any]:
        """Only these files are sealed anew, so that an edit to any other still shows."""
        for name, content in {**files, SUMMARY: storage.to_json(summary)}.items():
            storage.write_bytes(self.claim(name), content)
            self._record["entries"][name] = _digest({"": content})
            self._save()
        return summary

    def _digest(self, name: str) -> str:
        """A Zarr chunk ends in its own checksum, which stands for it here."""
        root = f"{self._path}/{name}"
        self._files.invalidate_cache()
        sizes = {path: details["size"] for path, details in self._files.find(root, detail=True).items()}
        names = [path.removeprefix(root) for path in sizes]
        starts = [
            max(0, size - 4) * ("/c/" in name) for name, size in zip(names, sizes.values(), strict=True)
        ]
        contents = self._files.cat_ranges(list(sizes), starts, [None] * len(sizes))
        if failure := next((each for each in contents if isinstance(each, Exception)), None):
            raise failure
        return _digest(dict(zip(names, contents, strict=True)))

    def _remove(self, names: Sequence[str]) -> None:
        for name in names:
            self._files.rm(f"{self._path}/{name}", recursive=True)

    def _save(self) -> None:
        self._confirm_lock()
        storage.write_json(self / _RECORD, self._record)


def _digest(contents: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in sorted(contents.items()):
        digest.update(name.encode() + b"\0" + content)
    return digest.hexdigest()


def _holds(old: dict[str, Any] | None, new: dict[str, Any]) -> str:
    if old is None:
        return "holds files that are not a bigclust run"
    changed = [name for name in new | old if old.get(name) != new.get(name)]
    return f"holds a run that differs in: {', '.join(changed)}"
