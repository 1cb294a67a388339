"""Staging a job in its folder: where it writes, where it stopped, and how it is committed.

A job in an empty folder is built in place, and `summary.json` comes last. Otherwise it is built aside, and
the old run stays whole until the new one is.
"""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any, TypeVar

from bigclust.data import files, locks, storage, transaction
from bigclust.engine import checkpoints, packing, worker_checks
from bigclust.errors import InputError
from bigclust.records import Result, plain
from bigclust.runs.folder.manifest import (
    CHECKPOINTS,
    FEATURES,
    LABELS,
    MANIFEST,
    SUMMARY,
    Identity,
    Manifest,
    digest,
    digest_of,
)
from bigclust.runs.folder.update import Folder

_LITTER = re.compile(rf".*\.[0-9a-f]{{32}}{files.PARTIAL}|{worker_checks.PROBE}[0-9a-f]{{32}}")  # of a kill
T = TypeVar("T")


class AlreadyFinished(Exception):
    """The folder holds this very job, finished."""


class JobFolder(Folder):
    """`folder / name` and `has` see the folder as it will be once the job is committed."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        super().__init__(location)
        self._work, self._new = self.location, Manifest()
        self._may_replace = self._needs_snapshot = self._workers_are_checked = False
        self._from_earlier: set[str] = set()  # entries that only an earlier attempt has claimed
        self.is_resumed = False

    def __truediv__(self, name: str) -> str:
        is_kept = self._is_aside and name not in self._new.entries and name not in self._replaceable([name])
        return f"{self.location if is_kept else self._work}/{name}"

    @property
    def _is_aside(self) -> bool:
        return self._work != self.location

    @property
    def identity(self) -> Identity:
        """The job's settings, and under "data" what stands for its rows."""
        self._take_snapshot()
        snapshot = self._new.snapshot
        return {**self._new.identity, "data": snapshot} if snapshot else self._new.identity

    def is_untouched(self, name: str) -> bool:
        """Whether the job may write this entry without replacing somebody's work."""
        return name in self._new.entries or (self._is_aside and super().is_untouched(name))

    def require_workers(self) -> None:
        """Name any worker that cannot write here."""
        if not self._workers_are_checked:
            self._workers_are_checked = True
            worker_checks.require_output(self.location, locks.LOCK)

    def at_risk(self, outputs: Sequence[str]) -> list[str]:
        """The locations that a job with these outputs could remove or replace."""
        old = Manifest.read(self.location) or Manifest()
        hidden = filter(transaction.is_internal, files.names_in(self.location))
        names = {*outputs, *old.entries, *hidden, SUMMARY, MANIFEST} - {LABELS}
        return [f"{self.location}/{name}" for name in sorted(names)]

    def open_for(self, identity: Identity, outputs: Sequence[str], overwrite: bool, is_known: bool) -> None:
        """Start a job that will write `outputs`, or go on with it.

        Unless the data `is_known` by its fingerprint, it is read again and compared with the last reading.
        """
        identity = json.loads(json.dumps(plain(identity)))
        self._may_replace, self._needs_snapshot = overwrite, not is_known
        old, present = Manifest.read(self.location), self._present()
        if old and not old.identity:  # Its removal was cut short.
            self._discard(old)
            old, present = None, self._present()
        is_same = old is not None and old.identity == identity
        if present and not is_same and not overwrite:
            raise _refusal(self.name, old, identity)
        if old and is_same and SUMMARY in present and is_known and not overwrite:
            self._drop_checkpoints(old)
            raise AlreadyFinished
        self._old = old or Manifest()
        if SUMMARY in present:  # The first release kept their name, though it had removed them.
            self._old.entries.pop(CHECKPOINTS, None)
        if not present or (is_same and SUMMARY not in present):
            self._refuse_edits([*outputs, CHECKPOINTS])
        else:
            if overwrite:
                self._refuse_edits([*outputs, SUMMARY])
            transaction.require_deletes(self.location)
            self._work = f"{self.location}/{transaction.ASIDE}-{digest(storage.to_json(identity))[:16]}"
            old = Manifest.read(self._work)
            if not (old and old.identity == identity):
                files.remove(self._work)
        if old and old.identity == identity:
            self._resume(old)
        else:
            snapshot = _snapshot_of(identity, self._old) if is_known else None
            self._new = Manifest(identity=identity, snapshot=snapshot)
            self._save()

    def _present(self) -> set[str]:
        names = files.names_in(self.location)
        return {name for name in names if not (transaction.is_internal(name) or _LITTER.fullmatch(name))}

    def _replaceable(self, names: Sequence[str]) -> set[str]:
        """Those that are absent, or the old run's own. People's labels outlast the run."""
        absent = {name for name in names if not files.exists(f"{self.location}/{name}")}
        return absent | {
            n for n in set(names) - absent - {LABELS} if self._old.is_untouched(self.location, n)
        }

    def _refuse_edits(self, names: Sequence[str]) -> None:
        needed = {name for name in names if name != LABELS and not name.endswith(".csv")}  # These are kept.
        if in_the_way := needed - self._replaceable(list(needed)):
            raise InputError(
                f"{self.name}/{min(in_the_way)} was edited or damaged, or bigclust did not write it, so "
                "--overwrite will not remove it. Move it away, or choose another folder."
            )

    def _resume(self, manifest: Manifest) -> None:
        """Stores and checkpoints are taken up. Single files come last in a job, and are written again."""
        self._new, self.is_resumed = manifest, True
        for name in list(manifest.entries):
            place = f"{self._work}/{name}"
            if files.is_file(place) or not files.exists(place):
                is_edited = name.endswith(".csv") and not manifest.is_untouched(self._work, name)
                if self._is_aside or not (is_edited or name == LABELS):  # People's work stays.
                    files.remove(place)
                del manifest.entries[name]
        self._from_earlier = set(manifest.entries)
        if self._needs_snapshot:  # What was summed on opening would be used before the rows are compared.
            for name in (FEATURES, f"{CHECKPOINTS}/opening"):
                files.remove(f"{self._work}/{name}")

    def _take_snapshot(self) -> None:
        """Once the data has been read, keep earlier work only if it was done on the same rows."""
        if not self._needs_snapshot:
            return
        self._needs_snapshot, is_read = False, FEATURES in self._new.entries
        snapshot = digest_of(self / FEATURES) if is_read else uuid.uuid4().hex
        if self._is_aside and not self._may_replace:
            if snapshot == self._old.snapshot:
                raise AlreadyFinished
            problem = (
                "differs in: data" if is_read else "may differ in its data, whose source shows no changes"
            )
            raise InputError(f"{self.name} holds a run that {problem}. {_REMEDY}")
        if snapshot != self._new.snapshot:
            self._new.snapshot = None
            self._save()
            for name in self._from_earlier - {FEATURES}:
                files.remove(self / name)
            self._new.snapshot = snapshot
            self._save()

    def abandon(self) -> None:
        """Remove the unfinished job, so that a corrected one can start."""
        if self._new.identity:
            self._new.identity = {}  # What is partly removed must never be resumed.
            self._save()
            self._discard(self._new)

    def _discard(self, manifest: Manifest) -> None:
        for name in [*manifest.entries, MANIFEST]:
            files.remove(f"{self._work}/{name}")
        if self._is_aside:
            files.remove(self._work)

    def claim(self, name: str) -> str:
        """The location of an entry that is about to be written. It changes when the job is committed."""
        self._new.entries[name] = None
        self._from_earlier.discard(name)
        self._save()
        return self / name

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Single files, by name. Their digests are saved first, so that after a kill an edit would show."""
        self._new.entries.update({name: digest(content) for name, content in contents.items()})
        self._save()
        for name, content in contents.items():
            files.write(self / name, content)

    @contextmanager
    def writing(self, name: str) -> Iterator[str]:
        """The location of a store that workers fill. What an interrupted attempt finished stays."""
        self._take_snapshot()
        location = self.claim(name)
        if not (written := files.sizes_under(location)):
            files.remove(f"{self._work}/{CHECKPOINTS}/{name}")
        for litter in filter(_LITTER.fullmatch, written):
            files.remove(location + litter)
        with self.journal(name):
            yield location

    def journal(self, stage: str) -> AbstractContextManager[None]:
        """Within it, long reads save their partial results, and find those of an earlier attempt."""
        if CHECKPOINTS not in self._new.entries:
            self.claim(CHECKPOINTS)
        return checkpoints.kept_in(f"{self._work}/{CHECKPOINTS}/{stage}")

    def checkpointed(self, stage: str, compute: Callable[[], T], rows: Any = None) -> T:
        """A stage's result, from an earlier attempt if one got this far.

        If the stage reads `rows`, pass them, so that their `reads` include those of an earlier attempt.
        """
        self._take_snapshot()
        parts = f"{self._work}/{CHECKPOINTS}/{stage}"
        whole = f"{parts}.npz"
        before, is_done = rows.reads if rows else 0, files.exists(whole)
        if not is_done:
            with self.journal(stage):
                content = compute()
            self._confirm_lock()
            files.write(whole, packing.pack((content, rows.reads - before if rows else 0)))
            self._tidy(parts)
        # Read back even when fresh, so that a resumed run goes on from the very same values.
        content, reads = packing.unpack(files.read(whole), whole)
        if rows and is_done:
            rows.reads += reads
        return content

    def finish(self, summary: Result) -> None:
        """Seal the entries, and commit them with the summary, which marks the job as finished."""
        self._take_snapshot()
        text, entries = storage.to_json(summary), self._new.entries
        self._new.seal(self._work)
        self._new.entries = dict(sorted({**entries, SUMMARY: digest(text)}.items()))
        if self._is_aside:  # They stay behind in the hidden folder.
            self._new.entries.pop(CHECKPOINTS, None)
        self._save()
        new = sorted(entries.keys() - {CHECKPOINTS, SUMMARY})
        if self._is_aside:
            files.write(f"{self._work}/{SUMMARY}", text)
            self._replace_old_run(new)
        else:
            files.write(self / SUMMARY, text)
            self._drop_checkpoints(self._new)
        for name in files.names_in(self.location):
            if name.startswith(transaction.ASIDE) or _LITTER.fullmatch(name):
                self._tidy(f"{self.location}/{name}")

    def _drop_checkpoints(self, manifest: Manifest) -> None:
        """The manifest gives up their name too, since a person may use it for a folder of their own."""
        if CHECKPOINTS in manifest.entries:
            with suppress(OSError):
                for name in (CHECKPOINTS, *filter(_LITTER.fullmatch, files.names_in(self.location))):
                    files.remove(f"{self.location}/{name}")
                del manifest.entries[CHECKPOINTS]
                storage.write_json(f"{self.location}/{MANIFEST}", manifest)

    def _replace_old_run(self, new: list[str]) -> None:
        """People may have used and edited the old run all the while."""
        stores = [name for name in new if not files.is_file(f"{self._work}/{name}")]
        self._refuse_edits(stores)
        own = self._replaceable([*self._old.entries, *new, SUMMARY])
        gone = [SUMMARY, *sorted(own - {*new, SUMMARY})]
        edited = sorted({*new, SUMMARY} - own - {LABELS})
        self._confirm_lock()
        aside = self._work.rpartition("/")[2]
        transaction.commit(self.location, aside, [*new, MANIFEST, SUMMARY], gone, edited)

    def _tidy(self, location: str) -> None:
        """What is no longer needed harms nothing if it stays."""
        with suppress(OSError):
            if location.rpartition("/")[2].startswith(transaction.ASIDE):
                files.remove(f"{location}/{MANIFEST}")  # What is partly removed must never be resumed.
            files.remove(location)

    def _save(self) -> None:
        self._confirm_lock()
        storage.write_json(f"{self._work}/{MANIFEST}", self._new)


_REMEDY = "Choose another folder, or pass --overwrite."


def _snapshot_of(identity: Identity, old: Manifest) -> str | None:
    """Of data with a fingerprint. The first release took no sample of the content, and its labels stay."""
    data, content = identity["data"], identity["data content"]
    if old.identity.get("data") == data and old.identity.get("data content", content) == content:
        return old.snapshot
    return digest(storage.to_json([data, content])) if content else None


def _refusal(folder: str, old: Manifest | None, new: Identity) -> InputError:
    if old is None:
        return InputError(f"{folder} holds files that are not a bigclust run. {_REMEDY}")
    changed = [name for name in {**new, **old.identity} if old.identity.get(name, ...) != new.get(name, ...)]
    names = dict.fromkeys(name.removesuffix(" content") for name in changed)
    return InputError(f"{folder} holds a run that differs in: {', '.join(names)}. {_REMEDY}")
