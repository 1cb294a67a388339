"""Stored numbers as the values that they stand for: fill values, masks and scale factors.

The attributes are those of the CF conventions (sections 2.5.1 and 8.1), which NetCDF, HDF5 and Zarr share.
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.data.missing_codes import are_conventional
from bigclust.errors import InputError

# What NetCDF leaves where nothing was written. Bytes have none, since every one of their values is in use.
NETCDF_FILLS = {"f4": 9.969209968386869e36, "f8": 9.969209968386869e36, "i2": -32767, "i4": -2147483647}
NETCDF_FILLS |= {"u2": 2**16 - 1, "u4": 2**32 - 1, "i8": 2 - 2**63, "u8": 2**64 - 2}


@dataclass(frozen=True)
class Packing:
    missing: tuple[float, ...] = ()
    least: float | None = None
    most: float | None = None
    scale: float = 1
    offset: float = 0
    unsigned: bool = False

    @classmethod
    def of(cls, attributes: Mapping[str, Any], dtype: np.dtype, fill: Any = None) -> Packing | None:
        """None if the numbers stand for themselves. `fill` is what the array holds where nothing was written.

        That means missing if it is -1 or a usual code. Any other may be the background of a sparse array.
        """
        if dtype.kind not in "iuf":
            return None

        def numbers(name: str) -> list[float]:
            return [_number(name, value) for value in np.ravel(attributes.get(name, ())).tolist()]

        missing = [*numbers("_FillValue"), *numbers("missing_value"), *numbers("_nodata"), *numbers("nodata")]
        if fill is not None and dtype.itemsize > 1 and (fill == -1 or are_conventional(float(fill))):
            missing.append(np.asarray(fill).item())
        scale, offset = next(iter(numbers("scale_factor")), 1), next(iter(numbers("add_offset")), 0)
        is_unsigned = dtype.kind == "i" and as_text(attributes.get("_Unsigned", "")).lower() == "true"

        def as_stored(limit: float) -> float:
            """A limit has the type of what it limits: a float beside packed integers is in real units."""
            if isinstance(limit, float) and dtype.kind != "f" and scale > 0:
                return np.rint((limit - offset) / scale)
            return limit % 256**dtype.itemsize if is_unsigned else limit

        limits = numbers("valid_range")
        packing = cls(
            tuple(dict.fromkeys(value for value in missing if value == value)),
            next(map(as_stored, numbers("valid_min") + limits[:1]), None),
            next(map(as_stored, numbers("valid_max") + limits[1:]), None),
            scale,
            offset,
            is_unsigned,
        )
        return None if packing == cls() else packing

    def dtype(self, stored: np.dtype) -> np.dtype:
        is_scaled = (self.scale, self.offset) != (1, 0)
        return np.dtype(float) if is_scaled and stored.kind != "f" else float_type(stored)

    def is_missing(self, stored: np.ndarray) -> np.ndarray:
        absent = np.zeros(stored.shape, bool)
        with np.errstate(over="ignore"):
            for value in self.missing:
                absent |= stored == value
                if stored.dtype.kind == "f":  # Single and double precision often meet in one file.
                    absent |= stored == np.float32(value)
        if self.least is not None:
            absent |= self._signed(stored) < self.least
        if self.most is not None:
            absent |= self._signed(stored) > self.most
        return absent

    def unpack(self, stored: np.ndarray) -> np.ndarray:
        """Floats, with NaN for what is missing."""
        stored = np.asarray(stored)
        values = self._signed(stored).astype(self.dtype(stored.dtype))
        values[self.is_missing(stored)] = np.nan
        return values if (self.scale, self.offset) == (1, 0) else values * self.scale + self.offset

    def _signed(self, stored: np.ndarray) -> np.ndarray:
        return stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored


def float_type(dtype: np.dtype) -> np.dtype:
    """The narrowest type that holds these numbers and NaN."""
    return np.result_type(dtype, np.float32)


def unmasked(values: Any) -> np.ndarray:
    """A plain array, with NaN in place of masked numbers and None in place of other masked values."""
    if not np.ma.isMaskedArray(values):
        return np.asarray(values)
    if names := values.dtype.names:
        columns = [unmasked(values[name]) for name in names]
        members = [(name, each.dtype, each.shape[1:]) for name, each in zip(names, columns, strict=True)]
        return np.asarray(np.rec.fromarrays(columns, np.dtype(members)))
    if values.dtype.kind in "biuf":
        return np.ma.filled(values.astype(float_type(values.dtype)), np.nan)
    return np.where(np.ma.getmaskarray(values), None, values.data.astype(object))  # type: ignore[call-overload]


def as_text(attribute: Any) -> str:
    return attribute.decode(errors="replace") if isinstance(attribute, bytes) else str(attribute)


def _number(name: str, value: Any) -> float:
    if not isinstance(value, str | bytes):
        return np.nan if value is None else value
    try:
        if len(value) == 12 and as_text(value).endswith("="):  # xarray's way to put any float in JSON
            return struct.unpack("<d", base64.b64decode(value))[0]
        return float(value)
    except ValueError:
        if name in ("scale_factor", "add_offset"):
            raise InputError(f"The attribute {name} is {value!r}. It must be a number.") from None
        return np.nan  # A word such as "none" marks no number as missing.
