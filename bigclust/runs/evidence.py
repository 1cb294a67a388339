"""`triage.zarr`: what a run keeps so that `label`, `predict` and `--from` need not read its data again."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import zarr

from bigclust.classes.picks import Picks
from bigclust.classes.subclusters import Subclusters
from bigclust.classes.survey import Ballots
from bigclust.data import storage
from bigclust.data.locations import public_name
from bigclust.data.zarr_source import ZarrArray, open_zarr, read_whole
from bigclust.errors import InputError
from bigclust.runs.folder import Folder
from bigclust.runs.job import ROWS

FORMAT_VERSION = 1
TRIAGE, _RECORD = "triage.zarr", "triage.json"
_PARTS = {"subclusters": Subclusters, "kept": Picks, "ballots": Ballots}


@dataclass(frozen=True)
class Evidence:
    subclusters: Subclusters
    kept: Picks  # a sample, some labelled rows, and the examples
    ballots: Ballots  # of the truth alone
    sizes: np.ndarray  # by subcluster
    sampled: np.ndarray  # which kept rows are the uniform sample
    by_chance: np.ndarray  # which kept rows were drawn by chance, labelled ones included
    ids: np.ndarray  # of the kept rows
    files: np.ndarray  # their images, or nothing
    classes: np.ndarray  # of the truth

    @property
    def sample(self) -> Picks:
        return self.kept[self.sampled]

    def save(self, location: str) -> None:
        arrays: dict[str, np.ndarray] = {}
        for field in fields(self):
            part = getattr(self, field.name)
            if field.name in _PARTS:
                arrays |= {f"{field.name}_{each.name}": getattr(part, each.name) for each in fields(part)}
            else:
                arrays[field.name] = part
        group = zarr.create_group(location, overwrite=True)
        filled = {name: values for name, values in arrays.items() if len(values)}
        for name, values in filled.items():
            dtype = str if values.dtype.kind in "OUT" else values.dtype
            axes = [f"{name}_{axis}" for axis in range(values.ndim)]
            storage.write(storage.create_array(group, name, values.shape, dtype, 1 << 16, axes), 0, values)
        storage.write_json(
            f"{location}/{_RECORD}", {"format_version": FORMAT_VERSION, "arrays": list(filled)}
        )

    @classmethod
    def load(cls, run: str) -> "Evidence":
        record = storage.read_record(f"{run}/{TRIAGE}/{_RECORD}", FORMAT_VERSION)
        if record is None:
            raise InputError(
                f"{public_name(run)} has no {TRIAGE}. Name the folder that `bigclust run` wrote."
            )

        def read(name: str) -> np.ndarray:
            return read_whole(f"{run}/{TRIAGE}/{name}") if name in record["arrays"] else np.zeros(0, int)

        parts: dict[str, Any] = {
            name: kind(*(read(f"{name}_{each.name}") for each in fields(kind)))
            for name, kind in _PARTS.items()
        }
        parts |= {each.name: read(each.name) for each in fields(cls) if each.name not in _PARTS}
        return cls(**parts)


def row_column(folder: Folder, name: str) -> ZarrArray:
    """What the run found out about every row, and not only about those that it kept."""
    return open_zarr(f"{folder / ROWS}/{name}", allow_absent_chunks=False)
