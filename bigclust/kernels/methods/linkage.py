"""The loops of the two hierarchies: Ward's nearest partners, shortcuts to a spanning tree, union-find."""

import numpy as np

from bigclust.kernels.distances.tile import precisely, sweep_panel
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    plus,
    put,
    splat,
    times,
)

BATCH = 48  # whole tiles and whole panels


@kernel
def cheapest_partners(
    means: np.ndarray,
    panels: np.ndarray,
    lightness: np.ndarray,
    asking: np.ndarray,
    costs: np.ndarray,
    partners: np.ndarray,
    room: np.ndarray,
) -> None:
    """For each asking cluster, the merge that adds least to the sum of squares. `lightness` is 1 / weight.

    `costs` must start finite. A tie goes to the least `a ^ b`, which both sides see alike, so that
    equal rows pair off rather than all choosing the same one.
    """
    width = lanes(room)
    for first in range(0, len(asking), BATCH):
        some = asking[first : first + BATCH]
        for panel in range(len(panels)):
            sweep_panel(means, some, len(some), panels, panel, room, 0)
            others = load(lightness, panel * width)
            for i in range(len(some)):
                a, at = element(some, i), first + i
                both = plus(others, splat(room, element(lightness, a)))
                close = at_most(
                    load(room, i * width), times(both, splat(room, element(costs, at) * 1.000001))
                )
                while close:
                    lane = first_lane(close)
                    close &= close - 1
                    b = panel * width + lane
                    cost = element(room, i * width + lane) / (element(lightness, a) + element(lightness, b))
                    held = element(costs, at)
                    if b != a and (cost < held or (cost == held and a ^ b < a ^ element(partners, at))):
                        put(costs, at, cost)
                        put(partners, at, b)


@inlined
def _keep_if_shorter(
    values: np.ndarray, a: int, b: int, height: float, ends: np.ndarray, squares: np.ndarray, found: int
) -> int:
    square = precisely(values, a, values, b)
    put(ends, 2 * found, a)
    put(ends, 2 * found + 1, b)
    put(squares, found, square)
    return found + (square < height)


@kernel
def shortcuts(
    values: np.ndarray,
    panels: np.ndarray,
    gaps: np.ndarray,
    peaks: np.ndarray,
    limits: np.ndarray,
    rows: np.ndarray,
    stride: int,
    phase: int,
    loose: float,
    reach: np.ndarray,
    room: np.ndarray,
    ends: np.ndarray,
    squares: np.ndarray,
) -> int:
    """Pairs of a row in a batch and a later row that are closer than the height at which a tree joins them.

    The values are in the order of that tree's dendrogram, so the height is the largest of the `gaps`
    between the two. `peaks` is their running maximum within each panel, and `limits` that times
    `loose`. Beyond the batch, only one panel in `stride` is met. Returns how many pairs there are.
    """
    width, found, passed = lanes(room), 0, 0.0
    for i in range(len(rows)):
        reach[i] = 0
        for b in range(rows[i] + 1, min((rows[i] // width + 1) * width, len(values))):
            reach[i] = max(reach[i], gaps[b])
            found = _keep_if_shorter(values, rows[i], b, reach[i], ends, squares, found)
    for panel in range(rows[0] // width + 1, len(panels)):
        count, peak = min(len(rows), panel * width - rows[0]), element(peaks, (panel + 1) * width - 1)
        if count == len(rows) and (panel + phase) & (stride - 1):
            passed = max(passed, peak)
            continue
        sweep_panel(values, rows, count, panels, panel, room, 0)
        own_limits = load(limits, panel * width)
        for i in range(count):
            before = max(element(reach, i), passed)
            put(reach, i, max(before, peak))
            far = at_most(higher(own_limits, splat(room, before * loose)), load(room, i * width))
            close = far ^ ((1 << width) - 1)
            while close:
                b = panel * width + first_lane(close)
                close &= close - 1
                height = max(before, element(peaks, b))
                found = _keep_if_shorter(values, element(rows, i), b, height, ends, squares, found)
    return found


@inlined
def _root(parents: np.ndarray, vertex: int) -> int:
    while element(parents, vertex) != vertex:
        put(parents, vertex, element(parents, element(parents, vertex)))
        vertex = element(parents, vertex)
    return vertex


@kernel
def unite(ends: np.ndarray, parents: np.ndarray, joins: np.ndarray) -> None:
    """Take the edges in turn, and mark those that join two sets. Each set's parent ends as its lowest."""
    for edge in range(len(ends)):
        a, b = _root(parents, ends[edge, 0]), _root(parents, ends[edge, 1])
        joins[edge] = a != b
        parents[max(a, b)] = min(a, b)
    for vertex in range(len(parents)):
        parents[vertex] = parents[parents[vertex]]


@kernel
def name_merges(ends: np.ndarray, parents: np.ndarray, children: np.ndarray, sizes: np.ndarray) -> None:
    """The two nodes that each edge of a forest joins, and every node's size, numbered as in SciPy."""
    for edge in range(len(ends)):
        node = len(parents) - len(ends) + edge
        a, b = _root(parents, ends[edge, 0]), _root(parents, ends[edge, 1])
        children[edge, 0], children[edge, 1] = min(a, b), max(a, b)
        parents[a] = parents[b] = node
        sizes[node] = sizes[a] + sizes[b]


@kernel
def place_nodes(children: np.ndarray, sizes: np.ndarray, starts: np.ndarray) -> None:
    """Where each node's leaves start in the dendrogram. The larger child goes first."""
    for edge in range(len(children) - 1, -1, -1):
        a, b = children[edge, 0], children[edge, 1]
        if sizes[a] < sizes[b]:
            a, b = b, a
        starts[a] = starts[len(children) + 1 + edge]
        starts[b] = starts[a] + sizes[a]
