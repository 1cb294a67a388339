"""Fingerprints of inputs and settings, by which a run knows that a folder holds the same job."""

import glob
import hashlib
import os
from typing import Any

import fsspec

from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path

_SIGNS_OF_CHANGE = ("size", "mtime", "ETag", "LastModified", "generation")


def fingerprint(data: Any) -> Any:
    """Files are known by their names, sizes and times; arrays in memory by their content."""
    if data is None or (is_path(data) and not files_of(data)):
        return data and public_name(os.fspath(data))
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [fingerprint(each) for each in data]
    if hasattr(data, "store_path"):
        place = str(data.store_path).removeprefix("file://")
        return fingerprint(place) if files_of(place) else [place, os.urandom(8).hex()]
    if not is_path(data):
        from dask.tokenize import tokenize

        return tokenize(data)
    root, listing = absolute(data), sorted(files_of(data).items())
    signs = [
        (name.removeprefix(root), [str(details.get(key)) for key in _SIGNS_OF_CHANGE])
        for name, details in listing
    ]
    return [public_name(root), hashlib.sha256(repr(signs).encode()).hexdigest()]


def files_of(location: Any) -> dict[str, dict[str, Any]]:
    try:
        filesystem, path = fsspec.url_to_fs(absolute(location))
    except (ValueError, ImportError):
        return {}
    paths = filesystem.glob(path) if glob.has_magic(path) and not filesystem.exists(path) else [path]
    return {name: details for each in paths for name, details in filesystem.find(each, detail=True).items()}
