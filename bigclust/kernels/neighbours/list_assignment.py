"""Rows into inverted lists."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.quantised import CodePanels, Codes, sweep_codes
from bigclust.kernels.distances.tile import sweep_panels
from bigclust.kernels.distances.top_k import TopK, farthest, insert
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    put,
    splat,
)


@kernel
def _counting_sort(
    keys: np.ndarray, low: int, latest: np.ndarray, ends: np.ndarray, members: np.ndarray
) -> None:
    """Without room for the members, it only counts them."""
    for row in range(len(keys)):
        for at in range(row * keys.shape[1], (row + 1) * keys.shape[1]):
            key = element(keys, at) - low
            if 0 <= key < len(ends) and element(latest, key) != row:
                if len(members):
                    put(members, element(ends, key), row)
                put(ends, key, element(ends, key) + 1)
                put(latest, key, row)


def inverted(keys: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `keys` that hold each key from `low` up to `high`, end to end, and the edges between."""
    latest = np.full(high - low, -1, np.int32)
    _counting_sort(keys, low, latest.copy(), sizes := np.zeros(high - low, np.intp), np.empty(0, np.int32))
    edges, members = np.concatenate([[0], np.cumsum(sizes) - sizes]), np.empty(sizes.sum(), np.int32)
    _counting_sort(keys, low, latest, edges[1:], members)
    return members, edges


class Probes(NamedTuple):
    """Groups of rows, each of which is compared with its own group of panels."""

    rows: np.ndarray
    row_edges: np.ndarray
    panel_edges: np.ndarray
    centres: np.ndarray  # the number of each lane's


@inlined
def _select(
    tile: np.ndarray, rows: np.ndarray, centres: np.ndarray, n_lanes: int, best: TopK, masks: np.ndarray
) -> None:
    """Writing masks always and counting them sometimes spares branches that are hard to predict."""
    for column in range(0, n_lanes, lanes(tile)):
        n_masks = 0
        for i in range(len(rows)):
            limit = splat(tile, farthest(best, element(rows, i)))
            near = at_most(load(tile, i * tile.shape[1] + column), limit)
            put(masks, n_masks, near << 32 | i)
            n_masks += near != 0
        while n_masks:  # The rows take turns, so that no insertion waits for the one before.
            pending, n_masks = n_masks, 0
            for mask in range(pending):
                near, i = element(masks, mask) >> 32, element(masks, mask) & 0xFFFFFFFF
                lane = column + first_lane(near)
                insert(
                    best, element(rows, i), element(tile, i * tile.shape[1] + lane), element(centres, lane)
                )
                near &= near - 1
                put(masks, n_masks, near << 32 | i)
                n_masks += near != 0


@inlined
def _sweep_values(
    values: np.ndarray,
    rows: np.ndarray,
    count: int,
    panels: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
) -> None:
    sweep_panels(values, rows, count, panels, first, last, out, False)


@inlined
def _probe(
    sweep: Any, values: Any, panels: Any, probes: Probes, best: TopK, tile: np.ndarray, masks: np.ndarray
) -> None:
    height, n_panels = tile.shape[0], tile.shape[1] // lanes(tile)
    row_edges, panel_edges = probes.row_edges, probes.panel_edges
    for group in range(len(panel_edges) - 1):
        for top in range(row_edges[group], row_edges[group + 1], height):
            rows = probes.rows[top : min(top + height, row_edges[group + 1])]
            for first in range(panel_edges[group], panel_edges[group + 1], n_panels):
                last = min(first + n_panels, panel_edges[group + 1])
                sweep(values, rows, len(rows), panels, first, last, tile)
                _select(
                    tile,
                    rows,
                    probes.centres[first * lanes(tile) :],
                    (last - first) * lanes(tile),
                    best,
                    masks,
                )


@kernel
def probe_by_values(
    values: np.ndarray, panels: np.ndarray, probes: Probes, best: TopK, tile: np.ndarray, masks: np.ndarray
) -> None:
    _probe(_sweep_values, values, panels, probes, best, tile, masks)


@kernel
def probe_by_codes(
    codes: Codes, panels: CodePanels, probes: Probes, best: TopK, tile: np.ndarray, masks: np.ndarray
) -> None:
    _probe(sweep_codes, codes, panels, probes, best, tile, masks)
