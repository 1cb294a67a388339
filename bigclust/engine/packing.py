"""Partial results as JSON and arrays in one .npz file, which has checksums. Loading runs no code."""

import importlib
import io
import json
import re
import zipfile
from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bigclust.data.locations import public_name
from bigclust.errors import InputError

FORMAT_VERSION = 1
_SEQUENCES = {"list": list, "tuple": tuple}
_MAPPINGS = {"dict": dict, "Counter": Counter}
_MODULE = re.compile(r"bigclust(\.[a-z]\w*)+")


class UnpackableError(TypeError):
    """The value holds something other than numbers, text, arrays, containers and bigclust's records."""


def pack(value: Any) -> bytes:
    arrays: dict[str, ArrayLike] = {}
    names: dict[int, str] = {}

    def described(value: Any) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUS":
            # One tree and its training rows may serve every k, so an array is stored once and stays shared.
            name = names.setdefault(id(value), f"array{len(arrays)}")
            arrays[name] = value
            return ["scalar" if isinstance(value, np.generic) else "array", name]
        if kind is np.ndarray and value.ndim == 1 and all(type(each) is str for each in value.tolist()):
            return ["objects" if value.dtype == object else "strings", value.tolist()]
        if isinstance(value, np.dtype):
            return ["dtype", value.str]
        if value is None or kind in (bool, int, float, str):
            return value
        if kind in (list, tuple):
            return [kind.__name__, list(map(described, value))]
        if kind in (dict, Counter):
            return [kind.__name__, described(list(value.items()))]
        if kind.__module__.startswith("bigclust.") and kind.__qualname__.isidentifier():
            content = tuple(value) if isinstance(value, tuple) else getattr(value, "__dict__", NotImplemented)
            return [f"{kind.__module__}:{kind.__name__}", described(content)]
        raise UnpackableError(kind.__name__)

    text = json.dumps({"format_version": FORMAT_VERSION, "value": described(value)})
    np.savez(buffer := io.BytesIO(), json=np.frombuffer(text.encode(), np.uint8), **arrays)  # type: ignore[arg-type]
    return buffer.getvalue()


def unpack(content: bytes, location: str) -> Any:
    def built(description: Any) -> Any:
        if not isinstance(description, list):
            return description
        kind, inner = description
        if kind in ("array", "scalar"):
            return arrays[inner] if kind == "array" else arrays[inner][()]
        if kind == "dtype":
            return np.dtype(inner)
        if kind in ("objects", "strings"):
            return np.array(inner, object if kind == "objects" else np.dtypes.StringDType())
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(built, inner))
        return _MAPPINGS[kind](dict(built(inner))) if kind in _MAPPINGS else _record(kind, built(inner))

    try:
        arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        whole = json.loads(arrays["json"].tobytes())
        if whole["format_version"] != FORMAT_VERSION:
            raise ValueError(f"it has format version {whole['format_version']}")
        return built(whole["value"])
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"The checkpoint {public_name(location)} cannot be read ({error}). Delete it and run again."
        ) from None


def _record(name: str, content: Any) -> Any:
    module, _, title = name.partition(":")
    kind = getattr(importlib.import_module(module), title, None) if _MODULE.fullmatch(module) else None
    if not isinstance(kind, type) or kind.__module__ != module:
        raise ValueError(f"{name} is not one of bigclust's records")
    if issubclass(kind, tuple):
        return tuple.__new__(kind, content)
    record: Any = object.__new__(kind)
    vars(record).update(content)
    return record
