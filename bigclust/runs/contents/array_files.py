"""Dataclasses of arrays as `.npz` files. Whatever is no numeric array goes into one JSON entry."""

import io
import json
import zipfile
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, get_type_hints

import numpy as np

from bigclust.data import files, storage
from bigclust.data.locations import public_name, reaching
from bigclust.errors import InputError
from bigclust.runs.folder.manifest import lost

FORMAT_VERSION = 1
T = TypeVar("T")


def to_bytes(record: object) -> bytes:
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

    text = json.dumps({"format_version": FORMAT_VERSION, **described(record)})
    np.savez(file := io.BytesIO(), record=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return file.getvalue()


def read_file(location: str) -> bytes:
    """A file that a finished folder must have."""
    with reaching(location):
        try:
            return files.read(location)
        except FileNotFoundError:
            raise lost(location) from None


def load(kind: type[T], location: str) -> T:
    try:
        arrays = dict(np.load(io.BytesIO(read_file(location))))
        record = json.loads(arrays["record"].tobytes())
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise storage.damaged(location) from None
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{public_name(location)} was written by a newer bigclust. Upgrade bigclust.")

    def restored(kind: Any, saved: Any) -> Any:
        if "fields" in saved:
            hints = get_type_hints(kind)
            return kind(**{name: restored(hints[name], item) for name, item in saved["fields"].items()})
        if "items" in saved:
            return {key: restored(None, item) for key, item in saved["items"].items()}
        if "text" in saved:
            return np.array(saved["text"], object)
        return arrays[saved["array"]] if "array" in saved else saved["value"]

    return restored(kind, record)
