"""References to pictures that came as bytes, and so lie in the folder's own feature store.

They are stored relative to the folder, which is built under another name and may be moved.
"""

from dataclasses import replace

import numpy as np

from bigclust.data.feature_store import PICTURES
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.readers.feature_store import PictureReferences
from bigclust.runs.folder.manifest import FEATURES
from bigclust.runs.folder.staging import JobFolder

_INSIDE = f"{FEATURES}/{PICTURES}/"


def with_relative_pictures(dataset: Dataset, folder: JobFolder) -> Dataset:
    name = dataset.roles.image or ""
    column = dataset.context.get(name)
    if not (isinstance(column, PictureReferences) and column.store == folder / FEATURES):
        return dataset
    return replace(dataset, context=dataset.context | {name: replace(column, store=FEATURES)})


def resolved(references: np.ndarray, folder: str) -> np.ndarray:
    return np.array([f"{folder}/{each}" if each.startswith(_INSIDE) else each for each in references], object)
