"""A filter before the 8-bit tile: distances along the centres' leading axes, which no true distance is below.

A network's features vary mostly along a few axes, so those rule out nine groups of centres in ten.
"""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.quantised import (
    LANES,
    CodePanels,
    Codes,
    empty_codes,
    fill_codes,
    pack_codes,
    quantise,
    quantise_row,
    sweep_codes,
)
from bigclust.kernels.distances.tile import TILE_ROWS, aligned_zeros
from bigclust.kernels.jit import inlined
from bigclust.kernels.vectors.simd import element, put

_AXES = 3 * LANES
_LEAST_COLUMNS, _LEAST_CENTRES = 5 * _AXES, 512  # With fewer, the full tile costs little more.
_LEAST_SHARE = 0.5  # of the variance: axes that hold less rule out too little
_FOR_AXES = 1024  # centres


class Projections(NamedTuple):
    """Room for some rows' coordinates along the axes."""

    coordinates: np.ndarray
    codes: Codes  # Their errors include those of the rows' own codes.
    zeros: np.ndarray


def empty_projections(count: int) -> Projections:
    zeros = aligned_zeros((max(count, _AXES),), np.float32)
    return Projections(
        aligned_zeros((count + TILE_ROWS, _AXES), np.float32), empty_codes(count, _AXES), zeros
    )


def leading_axes(points: np.ndarray) -> CodePanels | None:
    """Panels whose estimates, for rows with norms of zero, are coordinates. None if they are not worth it.

    They only filter, so it does no harm that BLAS may round differently from run to run.
    """
    if points.shape[1] < _LEAST_COLUMNS or len(points) < _LEAST_CENTRES:
        return None
    some = points[:: -(-len(points) // _FOR_AXES)].astype(float)
    some -= some.mean(axis=0)
    some /= np.linalg.norm(some, axis=1, keepdims=True).clip(1e-300)  # Far centres must not take all axes.
    fitted, others, axes = some[::2], some[1::2], some[:_AXES].T
    for _ in range(2):
        axes = np.linalg.qr(fitted.T @ (fitted @ axes)).Q
    if np.square(others @ axes).sum() < _LEAST_SHARE * len(others):
        return None
    codes = quantise(np.ascontiguousarray(axes.T, np.float32), np.zeros(len(axes)))
    stretch = np.linalg.norm(codes.codes * codes.scales[:, None].astype(float), 2)  # Rounded, they are skew.
    scales = (codes.scales / (-2 * stretch)).astype(np.float32)
    return pack_codes(codes._replace(scales=scales, norms=np.zeros_like(scales)))


def projected(points: Codes, axes: CodePanels) -> Codes:
    count = len(points.codes)
    room = aligned_zeros((count + TILE_ROWS, _AXES), np.float32)
    fill_codes(points._replace(norms=np.zeros_like(points.norms)), np.arange(count), axes, room)
    codes = quantise(room[:count], np.zeros(_AXES))
    return codes._replace(errors=codes.errors + points.errors)


@inlined
def project_rows(codes: Codes, rows: np.ndarray, count: int, axes: CodePanels, out: Projections) -> None:
    """Like `projected`, for the listed rows. They must rise."""
    bare = Codes(codes.codes, codes.scales, out.zeros, codes.sums, codes.errors)
    sweep_codes(bare, rows, count, axes, 0, len(axes.codes), out.coordinates)
    for i in range(count):
        row = element(rows, i)
        quantise_row(out.coordinates, i, out.zeros, out.codes, row)
        put(out.codes.errors, row, element(out.codes.errors, row) + element(codes.errors, row))
