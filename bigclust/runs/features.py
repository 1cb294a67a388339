"""The features that a finished run was made from, for the commands that read them again."""

import zarr

from bigclust.data import files, storage
from bigclust.data.source import InMemory
from bigclust.errors import InputError
from bigclust.records import plain
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.fingerprint import Input
from bigclust.runs.folder.manifest import FEATURES, Manifest

MATRIX = "matrix.zarr"
_CHUNK_BYTES = 8 << 20


def keep_matrix(location: str, matrix: InMemory) -> None:
    """An array in memory would be gone by the time that `cut` wants it."""
    height = max(1, _CHUNK_BYTES // (matrix.n_columns * matrix.dtype.itemsize))
    files.remove(location)  # An interrupted run may have begun it.
    group = zarr.create_group(location, zarr_format=3)
    array = storage.create_array(group, "features", matrix.shape, matrix.dtype, height, ["row", "feature"])
    storage.write(array, 0, matrix.array)


def features_location(run: FinishedRun) -> str:
    """The run's own copy, or else the store or matrix that it read in place."""
    entries = (Manifest.read(run.location) or Manifest()).entries
    for name in (FEATURES, MATRIX):
        if name in entries:
            if not files.exists(own := f"{run.location}/{name}"):
                raise InputError(f"{name} was deleted from the run, and its features with it. Run again.")
            return own
    if not entries or not run.summary.data:
        raise InputError(
            "The run was made from an array that is not stored under a path, so its features cannot be read "
            "again. Store the array, and run on its path."
        )
    return run.summary.data


def features_of(run: FinishedRun) -> str:
    """Their location, once every chunk is known to be unchanged."""
    data, manifest = features_location(run), Manifest.read(run.location) or Manifest()
    if data != run.summary.data:
        if not manifest.is_untouched(run.location, name := data.rpartition("/")[2]):
            raise InputError(f"{name} was changed after the run. Run again, on that store.")
        return data
    now = Input.of(data) if files.exists(data) else None
    if now and not now.is_known:
        raise InputError(
            f"There is no telling whether {data} has changed since the run. Run on a copy of it."
        )
    # The first release took no sample of the content.
    then = manifest.identity["data"], manifest.identity.get("data content")
    if not now or then not in [(plain(now.fingerprint), content) for content in (now.content, None)]:
        raise InputError(f"{data} has moved or changed since the run was made. Run again, with --from.")
    return data
