"""Near duplicates: the same picture saved again, resized, or under another exposure.

A picture's hash is the signs of its low frequencies (Zauner 2010). Close hashes are found by sorting them
under random permutations of their bits and comparing neighbours (Charikar 2002).
"""

from collections.abc import Iterable

import numpy as np
import scipy  # Its parts load when they are used, which a run without pictures never does.
from PIL import Image

from bigclust.images.pixels import as_image, reduced

HASH_COLUMN = "image_hash"
MOST_DIFFERING_BITS = 72  # of 256. Unrelated pictures differ in about 128.

_SIDE = 64
# The lowest frequencies follow the lighting, which different pictures from one camera share.
_FREQUENCIES = np.arange(2, 18)
_COSINES = np.cos(np.pi * np.outer(_FREQUENCIES, np.arange(_SIDE) + 0.5) / _SIDE)
_BLUR = np.exp(-0.5 * (np.subtract.outer(np.arange(_SIDE), np.arange(_SIDE)) / 4) ** 2)
_BLUR /= _BLUR.sum(axis=1, keepdims=True)
_LEAST_DETAIL = 0.25  # grey levels, for drawings whose background is flat
_COMPARED_WITH_ALL = 4096  # Up to so many hashes, the search is exact.
_PERMUTATIONS, _NEIGHBOURS = 48, 4
_MOST_PAIRS = 1 << 20  # held beside the spanning forest. Among parts that look alike, nearly all are close.
# A station that sees every part in one pose gives frames that all look alike. They are no duplicates.
_LARGEST_GROUP, _LARGEST_SHARE = 24, 0.02


def perceptual_hash(pixels: np.ndarray) -> str:
    grey = np.asarray(
        as_image(reduced(pixels, 1 << 22)).convert("L").resize((_SIDE, _SIDE), Image.Resampling.BOX),
        dtype=float,
    )
    # Clipped, so that the surface counts as much as the defect. Else all round spots would be duplicates.
    detail = grey - _BLUR @ grey @ _BLUR.T
    usual = np.partition(abs(detail), detail.size // 2, axis=None)[detail.size // 2]
    detail = detail.clip(-(limit := max(usual, _LEAST_DETAIL)), limit)
    return np.packbits((_COSINES @ detail @ _COSINES.T).round(3) > 0).tobytes().hex()


def duplicate_groups(hashes: Iterable[str]) -> np.ndarray:
    """For each row, the first row of its group of near duplicates. A row with an empty hash is alone."""
    packed = np.fromiter(map(bytes.fromhex, hashes), "V32")
    groups = np.arange(len(packed))
    # Pictures that are blank, or only striped from side to side, all hash to zeros, however they differ.
    rows = np.flatnonzero(packed.view(np.uint64).reshape(-1, 4).any(axis=1))
    if len(rows) > 1:
        distinct, of_row = np.unique(packed[rows], return_inverse=True)
        labels = _components(distinct.view(np.uint64).reshape(-1, 4))[of_row]
        _, first, of_label = np.unique(labels, return_index=True, return_inverse=True)
        groups[rows] = rows[first][of_label]
    return groups


def _components(words: np.ndarray) -> np.ndarray:
    """Linked hashes. A group that grows implausibly large is linked again with half the tolerance."""
    count, tolerance = len(words), MOST_DIFFERING_BITS
    first, second, distance = _close_pairs(words)
    while True:
        links = scipy.sparse.coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
        labels = scipy.sparse.csgraph.connected_components(links, directed=False)[1]
        too_large = np.bincount(labels)[labels] > max(_LARGEST_GROUP, _LARGEST_SHARE * count)
        if not too_large.any():
            return labels
        tolerance //= 2
        kept = ~too_large[first] | (distance <= tolerance)
        first, second, distance = first[kept], second[kept], distance[kept]


def _close_pairs(words: np.ndarray) -> np.ndarray:
    count, found, held = len(words), [np.empty((3, 0), np.int32)], 0
    is_exact = count <= _COMPARED_WITH_ALL
    for order in [np.arange(count)] if is_exact else _orders(words):
        ordered = np.ascontiguousarray(words[order].T)
        for gap in range(1, count if is_exact else _NEIGHBOURS + 1):
            distance = np.bitwise_count(ordered[:, gap:] ^ ordered[:, :-gap]).sum(axis=0, dtype=np.int16)
            at = np.flatnonzero(distance <= MOST_DIFFERING_BITS)
            found.append(np.array([order[at], order[at + gap], distance[at]], np.int32))
            if (held := held + len(at)) > _MOST_PAIRS:
                found, held = [_spanning(np.hstack(found), count)], 0
    return np.hstack(found)


def _spanning(pairs: np.ndarray, count: int) -> np.ndarray:
    """The minimum spanning forest, which has fewer pairs than hashes and the same groups at any tolerance."""
    first, second, distance = pairs[:, np.unique(pairs[0] * np.int64(count) + pairs[1], return_index=True)[1]]
    links = scipy.sparse.coo_array((distance, (first, second)), shape=(count, count))
    forest = scipy.sparse.csgraph.minimum_spanning_tree(links).tocoo()
    return np.array([forest.row, forest.col, forest.data], np.int32)


def _orders(words: np.ndarray) -> Iterable[np.ndarray]:
    """Each sorts by four random bytes, which tell apart more hashes than there can be."""
    octets, random = words.view(np.uint8), np.random.default_rng(0)
    for _ in range(_PERMUTATIONS):
        keys = np.ascontiguousarray(octets[:, random.choice(32, 4, replace=False)]).view(">u4")
        yield np.argsort(keys.ravel().astype(np.uint32), kind="stable")
