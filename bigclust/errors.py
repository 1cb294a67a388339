"""What bigclust raises and warns about, and the limits that it enforces."""

import numbers
from typing import Any

MAX_COLUMNS = 65_536
MAX_CLUSTERS = 65_536


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy."""


class ChunkError(InputError):
    """A stored chunk is absent or damaged."""


class ClusteringWarning(UserWarning):
    """The result is valid but probably not what was hoped for."""


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}. It must be a whole number, {least} or more.")
    return int(value)


def number(name: str, value: Any, least: float) -> float:
    if not isinstance(value, numbers.Real) or not float(value) >= least:
        raise InputError(f"{name} is {value!r}. It must be a number, {least} or more.")
    return float(value)
