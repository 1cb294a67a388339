"""Fingerprints of inputs, by which a job knows that a folder holds the same one.

Files are known by their names, sizes and times, and arrays by their content. Anything else is unknown.
"""

import os
import uuid
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigclust.data import files, transaction
from bigclust.data.database import Database
from bigclust.data.locations import is_remote, public_name
from bigclust.data.source import absolute, is_path
from bigclust.runs.folder.file_listing import Listing
from bigclust.runs.folder.manifest import FEATURES, MANIFEST, Manifest, holds_run

_HELD_IN_MEMORY = ("numpy", "pandas", "scipy")
_HDF5 = (".h5", ".hdf5", ".hdf", ".he5", ".nc", ".nc4", ".nxs", ".mat")


@dataclass(frozen=True)
class Input:
    """An input as it is when a job starts."""

    fingerprint: Any  # JSON
    is_known: bool = True  # whether every change to the data changes the fingerprint
    listings: tuple[Listing, ...] = ()

    @staticmethod
    def of(data: Any) -> "Input":
        package = type(data).__module__.partition(".")[0]
        if is_path(data):
            return _with_origin(_of_path(os.fspath(data)))
        if isinstance(data, list | tuple) and all(map(is_path, data)):
            return _joined([Input.of(each) for each in data])
        if hasattr(data, "store_path"):
            return _of_zarr(data)
        if package == "dask" and hasattr(data, "chunks"):
            return _of_dask_array(data)
        if package == "xarray" and hasattr(data, "variable"):
            return Input.of(data.data)
        if package in _HELD_IN_MEMORY or isinstance(data, list | tuple):
            from dask.tokenize import tokenize

            mapped = data.filename if isinstance(data, np.memmap) else None
            return Input(tokenize(data), listings=(Listing.of(str(mapped)),) if mapped else ())
        return Input(type(data).__name__, is_known=False)

    @property
    def content(self) -> list[str]:
        return [listing.sample() for listing in self.listings] if self.is_known else []

    @property
    def places(self) -> list[str]:
        """Where it lies, which nothing may remove or replace."""
        return [place for listing in self.listings for place in listing.places]

    def confirm(self) -> None:
        """Raise if the rows have changed since."""
        for listing in self.listings:
            listing.confirm()


class Fingerprint(list[Any]):
    """A setting's JSON, which remembers the files that it stands for."""

    input: Input


def fingerprint(data: Any) -> Any:
    """What stands for the data among a job's settings. That of unknown data never equals another."""
    if data is None:
        return None
    found = Input.of(data)
    own = found.fingerprint if found.is_known else [found.fingerprint, uuid.uuid4().hex]
    if not isinstance(own, list):
        return own
    remembering = Fingerprint(own)
    remembering.input = found
    return remembering


def _joined(parts: list[Input]) -> Input:
    listings = tuple(listing for part in parts for listing in part.listings)
    return Input([part.fingerprint for part in parts], all(part.is_known for part in parts), listings)


def _with_origin(given: Input) -> Input:
    """A run as the data stands also for the features that it read in place."""
    for listing in given.listings:
        has_manifest = listing.signs and f"{files.at(listing.location)[1]}/{MANIFEST}" in listing.signs
        if has_manifest and holds_run(listing.location):
            manifest = Manifest.read(listing.location) or Manifest()
            match manifest.identity.get("data"):
                case [str(origin), str()] if FEATURES not in manifest.entries:
                    return _joined([given, _of_path(origin)])
    return given


def _of_path(given: str) -> Input:
    if database := Database.at(given):  # Its views and queries may read anything, the clock too.
        listings = tuple(map(Listing.of, database.files))
        return Input(database.name, is_known=False, listings=listings)
    if given.startswith(("http://", "https://")):  # A web server need not list its files, nor date them.
        return Input(public_name(given), is_known=False)
    if not is_remote(given):  # An overwrite that was killed is finished first.
        transaction.settle(absolute(given))
    listing = Listing.of(location := absolute(given).removeprefix("file://"))
    if not listing.signs:  # It may be the name of a column.
        return Input(public_name(given), is_known=not is_remote(given), listings=(listing,))
    if listing.shows_changes and not any(map(_reads_other_files, listing.signs)):
        return Input([public_name(location), listing.digest()], listings=(listing,))
    return Input(public_name(location), is_known=False, listings=(listing,))


def _reads_other_files(path: str) -> bool:
    """An HDF5 file may have links, virtual datasets and raw data in other files."""
    if not (path.lower().endswith(_HDF5) and os.path.isfile(path)):  # noqa: PTH113
        return False
    import h5py

    def reaches_out(name: str, link: Any) -> bool | None:
        node = file[name] if isinstance(link, h5py.HardLink) else None
        is_elsewhere = isinstance(node, h5py.Dataset) and (node.is_virtual or node.external)
        return True if is_elsewhere or isinstance(link, h5py.ExternalLink) else None

    try:
        with h5py.File(path, "r") as file:
            return bool(file.visititems_links(reaches_out))
    except OSError:  # It is no HDF5, or its reader will say what is wrong.
        return False


def _of_zarr(node: Any) -> Input:
    store = node.store
    if hasattr(store, "fs") and hasattr(store, "path"):
        place = store.fs.unstrip_protocol(f"{store.path}/{node.path}".rstrip("/"))
    elif hasattr(store, "root"):
        place = str(store.root / node.path)
    else:
        return Input(type(store).__name__, is_known=False)
    return _of_path(place)


def _of_dask_array(array: Any) -> Input:
    """Its name does not follow the files behind it. Unless it is plainly a Zarr array, it is read once."""
    import dask
    from dask.tokenize import tokenize

    layers = array.dask.layers
    opened = [layers[name][name] for name in layers if name.startswith("original-") and name in layers[name]]
    stores = [_of_zarr(each) for each in opened if hasattr(each, "store_path")]
    if len(layers) == 2 and len(stores) == 1 and stores[0].is_known and array.name.startswith("from-zarr"):
        return replace(stores[0], fingerprint=[array.name, stores[0].fingerprint])
    (tokens,) = dask.compute([dask.delayed(tokenize)(block) for block in array.to_delayed().ravel()])
    return Input(tokenize(tokens), listings=tuple(listing for each in stores for listing in each.listings))
