"""A fitted model, and its stored form: `model.json` beside `arrays.zarr`."""

import os
from dataclasses import dataclass, field
from typing import Literal, TypedDict

import numpy as np

from bigclust.data.locations import output_location, public_name, reaching
from bigclust.data.preparation import Preparation, working_dtype
from bigclust.data.source import Source, absolute
from bigclust.errors import InputError

FORMAT_VERSION = 2  # It added tails and whitening to the scaling. A model of version 1 has neither.
_RECORD, _ARRAYS = "model.json", "arrays.zarr"


class ModelSettings(TypedDict, total=False):
    """What a fit was given and what it found. An estimator that saves the model adds its own parameters."""

    random_state: int
    n_clusters: int | None  # as it was asked for
    notes: list[str]
    # Of the method auto
    chosen_k: int
    sample_rows: int
    # Of Ward's method and single link
    approximate: bool
    min_cluster_size: int
    # Of fuzzy c-means
    m: float
    objective: float
    partition_coefficient: float
    xie_beni: float


@dataclass(frozen=True)
class Model:
    """`centres` are in the space that was clustered: after scaling, and of unit length under cosine."""

    method: str
    centres: np.ndarray
    preparation: Preparation
    inertia: float
    n_iter: int
    settings: ModelSettings = field(default_factory=lambda: ModelSettings())
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # whatever else the method needs

    def preparation_for(self, source: Source, missing: Literal["error", "skip", "mean"]) -> Preparation:
        """How to treat new rows so that they can be compared with the centres."""
        old = self.preparation
        if old.names and source.names and old.names != source.names:
            absent = [name for name in old.names if name not in source.names]
            problem = f"lack {absent}" if absent else f"are {list(source.names)}"
            raise InputError(f"The model's columns are {list(old.names)}, but the new columns {problem}.")
        if source.n_columns != self.centres.shape[1]:
            raise InputError(
                f"The data has {source.n_columns} columns and the model {self.centres.shape[1]}."
            )
        dtype = np.result_type(old.dtype, working_dtype(source.dtype))
        return Preparation(dtype, old.metric, missing, old.scaling, old.means, old.names)

    def save(self, location: str | os.PathLike[str]) -> None:
        """A model that is there already stays whole until this one is."""
        from bigclust.data import files, transaction

        place = output_location(location)
        with reaching(place):
            present = {name for name in files.names_in(place) if not transaction.is_internal(name)}
            is_foreign = files.is_file(place) or not present <= {_RECORD, _ARRAYS}
        if is_foreign:
            raise InputError(f"{public_name(place)} exists and is not a bigclust model. Choose another path.")
        with transaction.replacing(place, _RECORD) as aside:
            self.write(aside)

    def write(self, place: str) -> None:
        """Into a folder that the caller has claimed."""
        from bigclust.data import storage

        how = self.preparation
        arrays = {"centres": self.centres, **self.arrays, **how.arrays()}
        storage.write_arrays(f"{place}/{_ARRAYS}", arrays)
        record = {
            "format_version": FORMAT_VERSION,
            "method": self.method,
            "metric": how.metric,
            "columns": how.names,
            "inertia": self.inertia,
            "n_iter": self.n_iter,
            "settings": self.settings,
            "arrays": list(arrays),
        }
        storage.write_json(f"{place}/{_RECORD}", record)

    @classmethod
    def load(cls, location: str | os.PathLike[str]) -> "Model":
        """From a model's folder, or the folder of the run that holds it."""
        from bigclust.data.storage import read_json
        from bigclust.data.transaction import settle
        from bigclust.data.zarr_source import read_whole

        settle(output_location(location))
        for place in (absolute(location), f"{absolute(location)}/model"):
            if record := read_json(f"{place}/{_RECORD}", FORMAT_VERSION):
                break
        else:
            raise InputError(f"There is no saved model at {public_name(absolute(location))}. Check the path.")
        arrays = {name: read_whole(f"{place}/{_ARRAYS}/{name}") for name in record["arrays"]}
        centres = arrays.pop("centres")
        names = tuple(record["columns"]) if record["columns"] else None
        how = Preparation(centres.dtype, record["metric"], names=names).taking(arrays)
        return cls(
            record["method"], centres, how, record["inertia"], record["n_iter"], record["settings"], arrays
        )
