"""The manifest, `run.json`: which job a folder holds, and what bigclust wrote there.

By its digests, nothing that a person added or edited is ever removed, and a lost file is noticed.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from bigclust.data import files, storage, transaction
from bigclust.data.locations import output_location, public_name, reaching
from bigclust.engine.folders import map_files, sync_files
from bigclust.errors import InputError

FORMAT_VERSION = 1
RUN_FORMAT_VERSION = 2  # of a run's or a prediction's summary
MANIFEST, SUMMARY, LABELS, CHECKPOINTS = "run.json", "summary.json", "labels.json", "checkpoints"
ROWS, MODEL, FEATURES = "rows.zarr", "model", "features.zarr"
_CHECKSUM_BYTES = 4
_BEGINNING = re.compile(rb'{\s*"format_version": \d+,\s*"identity":')

Identity = Mapping[str, object]
"""The fingerprint of a job's `data`, and its settings by name."""


@dataclass
class Manifest:
    format_version: int = FORMAT_VERSION
    identity: Identity = field(default_factory=dict)  # empty while the job is being removed
    entries: dict[str, str | None] = field(default_factory=dict)  # digests; None for what is being written
    metadata: list[str] = field(default_factory=list)  # the JSON files inside the entries
    snapshot: str | None = None  # a digest that stands for the rows, to which labels are tied

    @staticmethod
    def read(location: str) -> "Manifest | None":
        return storage.read_as(Manifest, f"{location}/{MANIFEST}", FORMAT_VERSION)

    def is_untouched(self, location: str, name: str) -> bool:
        """Whether the entry is as bigclust wrote it, or left it unfinished. A table may always be edited."""
        if name not in self.entries:
            return False
        if self.entries[name] is None:
            return not name.endswith(".csv")
        return self.entries[name] == digest_of(f"{location}/{name}")

    def seal(self, location: str) -> None:
        """Bring the entries onto the disk, and take their digests."""
        metadata = []
        for name in sorted(self.entries.keys() - {CHECKPOINTS, SUMMARY}):
            parts = map_files("saving files", f"{location}/{name}", _synced)
            self.entries[name] = hashlib.sha256(b"".join(content for content, _ in parts)).hexdigest()
            metadata += [name + path for _, paths in parts for path in paths]
        self.metadata = sorted(metadata)

    def require_whole(self, location: str) -> None:
        """Name a lost or truncated JSON file, without which the rest could be misread.

        Chunks are checked as they are read. Whole stores may have been deleted to save room.
        """
        present = files.names_in(location)
        inner = self.metadata or _metadata_of_first_release(location, present)
        needed = [name for name in self.entries if name.endswith(".json")]
        needed += [path for path in inner if path.partition("/")[0] in present - {FEATURES}]
        files.each(_read_json, [f"{location}/{path}" for path in needed])


def read_summary(run: str | os.PathLike[str]) -> Any:
    """The JSON of a finished run, once its folder is known to be whole."""
    location = output_location(run)
    transaction.settle(location)
    summary = storage.read_json(f"{location}/{SUMMARY}", RUN_FORMAT_VERSION)
    if summary is None:
        raise InputError(
            f"There is no finished run at {public_name(location)}, as it has no {SUMMARY}. Check the path "
            "or, if the run was interrupted, repeat its command."
        )
    with reaching(location):
        (Manifest.read(location) or Manifest()).require_whole(location)
        if summary.get("n_acts") and not files.exists(f"{location}/{LABELS}"):  # It may be an older run's.
            raise lost(f"{location}/{LABELS}")
    return summary


def holds_run(location: str) -> bool:
    """Instruments write files called run.json too. Ours begins with its version and the job's identity."""
    path = f"{location}/{MANIFEST}"
    return files.is_file(path) and _BEGINNING.match(files.read(path)) is not None


def _metadata_of_first_release(location: str, present: set[str]) -> list[str]:
    """It kept no list, so its arrays are known by their folders and by what every run had."""
    if ROWS not in present:
        return []
    group = json.loads(_read_json(f"{location}/{ROWS}/zarr.json"))
    arrays = {name for name in files.names_in(f"{location}/{ROWS}") if "." not in name}
    arrays |= {"cluster", "distance", "subcluster", "unfamiliar"}
    if group.get("attributes", {}).get("bigclust_rows", {}).get("id"):
        arrays.add("id")
    return [f"{ROWS}/{name}/zarr.json" for name in sorted(arrays)]


def _read_json(location: str) -> bytes:
    try:
        json.loads(content := files.read(location))
    except (FileNotFoundError, NotADirectoryError):
        raise lost(location) from None
    except ValueError:
        raise storage.damaged(location) from None
    return content


def lost(location: str) -> InputError:
    return InputError(
        f"{public_name(location)} is missing. Restore it from a copy. Or delete the rest of its store, if it "
        "is part of one, and make the run again with --overwrite."
    )


def digest_of(location: str) -> str:
    """Of a file or folder."""
    return hashlib.sha256(b"".join(map_files("checking files", location, _to_digest))).hexdigest()


def digest(content: bytes) -> str:
    """That of a file with this content."""
    return hashlib.sha256(b"\0" + content).hexdigest()


def _to_digest(location: str, sizes: dict[str, int]) -> bytes:
    """These files' names and contents. A Zarr chunk ends in its own checksum, which stands for it."""

    def of_file(name: str) -> bytes:
        start = max(0, sizes[name] - _CHECKSUM_BYTES) if "/c/" in name else 0
        return name.encode() + b"\0" + files.read(location + name, start)

    return b"".join(files.each(of_file, sizes))


def _synced(location: str, sizes: dict[str, int]) -> tuple[bytes, list[str]]:
    sync_files(location, sizes)
    return _to_digest(location, sizes), [path for path in sizes if path.endswith(".json")]
