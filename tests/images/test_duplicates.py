import io

import numpy as np
import pytest
from pictures import defect, noise, save
from PIL import Image
from scipy.sparse.csgraph import connected_components

from bigclust.images.duplicates import MOST_DIFFERING_BITS, duplicate_groups, perceptual_hash
from bigclust.images.regions import Box
from bigclust.ingest.pipeline import ingest


def surface(seed):
    return np.asarray(Image.fromarray(noise(seed, (25, 25))).resize((100, 100), Image.Resampling.BICUBIC))


def as_hashes(bits):
    return [np.packbits(row).tobytes().hex() for row in bits]


def test_a_picture_saved_again_resized_or_darker_is_a_near_duplicate():
    Image.fromarray(first := surface(0)).save(jpeg := io.BytesIO(), "JPEG", quality=40)
    copies = [np.asarray(Image.open(jpeg)), first[::2, ::2], first // 2, first[1:, 1:]]
    hashes = [perceptual_hash(each) for each in (surface(1), first, *copies, surface(2))]
    assert duplicate_groups([*hashes, "", ""]).tolist() == [0, 1, 1, 1, 1, 1, 6, 7, 8]


def test_two_defects_of_one_shape_are_no_duplicates():
    crops = []
    for pixels, mask in (defect(seed, ("spot", "scratch")[seed % 2]) for seed in range(20)):
        box = Box.around(mask)
        crops.append(Box(box.x, box.y, box.width - 1, box.height - 1).with_margin(pixels.shape).cut(pixels))
    assert duplicate_groups(map(perceptual_hash, crops)).tolist() == [*range(20)]


@pytest.mark.parametrize("held", [5, 1 << 20])
def test_groups_are_those_of_comparing_all_pairs(held, monkeypatch):
    monkeypatch.setattr("bigclust.images.duplicates._MOST_PAIRS", held)
    random = np.random.default_rng(0)
    bits = (random.random((60, 256)) < 0.5)[random.integers(0, 60, 200)] ^ (random.random((200, 256)) < 0.17)
    labels = connected_components((bits[:, None] != bits).sum(axis=2) <= MOST_DIFFERING_BITS)[1]
    assert duplicate_groups(as_hashes(bits)).tolist() == [labels.tolist().index(label) for label in labels]


def test_the_search_among_many_finds_the_close_pairs():
    random = np.random.default_rng(0)
    bits = random.random((5000, 256)) < 0.5
    bits[2500:] = bits[:2500] ^ (random.random((2500, 256)) < 0.1)
    assert duplicate_groups(as_hashes(bits)).tolist() == [*range(2500)] * 2


def test_parts_that_all_look_alike_are_not_one_group(monkeypatch):
    monkeypatch.setattr("bigclust.images.duplicates._MOST_PAIRS", 500)
    random = np.random.default_rng(0)
    bits = (random.random(256) < 0.5) ^ (random.random((100, 256)) < 0.15)
    bits[99] = bits[3] ^ (np.arange(256) < 5)
    assert duplicate_groups(as_hashes(bits)).tolist() == [*range(99), 3]


def test_an_ingest_names_them(tmp_path):
    for name, pixels in {"a.png": surface(0), "b.png": surface(1), "c.jpg": surface(0) // 2}.items():
        save(tmp_path / "in" / name, pixels)
    assert ingest(tmp_path / "in", tmp_path / "out").notes[0].endswith(": c.jpg of a.png.")
