"""Dataclasses of arrays as `.npz` files. Whatever is no numeric array goes into one JSON entry."""

import io
import json
import zipfile
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from bigclust.data import files, storage
from bigclust.data.locations import public_name, reaching
from bigclust.errors import InputError
from bigclust.runs.folder.manifest import lost

FORMAT_VERSION = 1
_ENTRY = "record"
T = TypeVar("T")


def to_bytes(whole: object) -> bytes:
    arrays: dict[str, np.ndarray] = {}

    def described(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OUT":
                return {"text": value.tolist()}
            arrays[name := f"array_{len(arrays)}"] = value
            return {"array": name}
        if is_dataclass(value):
            return {"fields": {each.name: described(getattr(value, each.name)) for each in fields(value)}}
        if isinstance(value, dict):
            return {"items": {key: described(item) for key, item in value.items()}}
        return {"value": value}

    return pack(described(whole), arrays)


def pack(description: Mapping[str, object], arrays: Any, entry: str = _ENTRY) -> bytes:
    """The arrays by name, and beside them the `entry` of JSON that describes them."""
    text = json.dumps({"format_version": FORMAT_VERSION, **description})
    np.savez(file := io.BytesIO(), **({entry: np.frombuffer(text.encode(), np.uint8)} | arrays))
    return file.getvalue()


def read_file(location: str) -> bytes:
    """A file that a finished folder must have."""
    with reaching(location):
        try:
            return files.read(location)
        except FileNotFoundError:
            raise lost(location) from None


def unpack(location: str, entry: str = _ENTRY) -> tuple[Any, dict[str, np.ndarray]]:
    content = read_file(location)
    try:
        arrays = dict(np.load(io.BytesIO(content)))
        description = json.loads(arrays[entry].tobytes())
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise storage.damaged(location) from None
    if description["format_version"] > FORMAT_VERSION:
        raise InputError(f"{public_name(location)} was written by a newer bigclust. Upgrade bigclust.")
    return description, arrays


def load(kind: type[T], location: str) -> T:
    description, arrays = unpack(location)

    def restored(kind: Any, saved: Any) -> Any:
        if "fields" in saved:
            hints = get_type_hints(kind)
            return kind(**{name: restored(hints[name], item) for name, item in saved["fields"].items()})
        if "items" in saved:
            return {key: restored(None, item) for key, item in saved["items"].items()}
        if "text" in saved:
            return np.array(saved["text"], object)
        return arrays[saved["array"]] if "array" in saved else saved["value"]

    return restored(kind, description)
