import colorsys
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from scipy import ndimage
from scipy.spatial import ConvexHull
from scipy.special import ellipe

from bigclust.errors import InputError
from bigclust.images.descriptors import COLUMNS, colour, describe_pixels, edges, outlines, shape, texture

examples = settings(derandomize=True, deadline=None, max_examples=60)


def noise(*size):
    return np.random.default_rng(0).integers(0, 256, size, np.uint8)


def naive_bin(red, green, blue):
    difference = max(red, green, blue) - min(red, green, blue)
    middle = math.ceil((max(red, green, blue) + min(red, green, blue)) / 2)
    hue = math.floor(360 * colorsys.rgb_to_hsv(red, green, blue)[0] + 0.5 + 1e-9) % 360
    rings = [(0, 1, 32, 0), (6, 4, 8, 32), (20, 16, 4, 64), (60, 16, 4, 128), (110, 16, 4, 192)]
    start, hues, sums, first = max(ring for ring in rings if ring[0] <= difference)
    return first + hue * hues // 360 * sums + min(sums - 1, int((middle - start / 2) * sums / (255 - start)))


@pytest.mark.parametrize("size", [(1, 1), (3, 20), (8, 8), (9, 7), (61, 47)])
@pytest.mark.parametrize("saturation", [2, 30, 256])
def test_colour_structure_counts_the_windows_that_hold_each_colour(size, saturation):
    rgb = (noise(*size, 3).astype(int) % saturation + noise(*size, 1) % (257 - saturation)).astype(np.uint8)
    bins = np.array([[naive_bin(*pixel) for pixel in row] for row in rgb.tolist()])
    windows = np.lib.stride_tricks.sliding_window_view(bins, np.minimum(size, 8))
    expected = [(windows == value).any(axis=(2, 3)).mean() for value in range(256)]
    np.testing.assert_allclose(colour.colour_structure(rgb) ** 2, expected)


def test_colour_structure_and_edges_ignore_magnification():
    small = noise(264, 272)
    large = describe_pixels(small.repeat(2, 0).repeat(2, 1))
    np.testing.assert_allclose(large[: 256 + 150], describe_pixels(small)[: 256 + 150])


@pytest.mark.parametrize(("size", "block"), [((64, 72), 2), ((192, 216), 6)])
def test_edge_histogram_matches_the_five_filters(size, block):
    grey, root = (noise(*size) // (16 if block == 2 else 4)).astype(np.float32), math.sqrt(2)
    filters = np.array(
        [[1, -1, 1, -1], [1, 1, -1, -1], [root, 0, 0, -root], [0, root, -root, 0], [2, -2, -2, 2]]
    )
    counts = np.zeros((4, 4, 5))
    for y, x in itertools.product(range(0, size[0], block), range(0, size[1], block)):
        quarters = grey[y : y + block, x : x + block].reshape(2, block // 2, 2, -1).sum(axis=(1, 3))
        strengths = abs(filters @ quarters.ravel()).round(6)
        counts[4 * y // size[0], 4 * x // size[1], strengths.argmax()] += strengths.max() >= 11 * block**2 / 4
    shares = counts / (grey.size / block**2 / 16)
    found = dict(zip(edges.COLUMNS, edges.edge_histogram(grey) ** 2, strict=True))
    assert 0.2 < shares.sum() / 16 < 0.95
    np.testing.assert_allclose(list(found.values())[:80], shares.ravel())
    assert found["whole_rising"] == pytest.approx(25 * shares[..., 2].mean())
    assert found["top_right_vertical"] == pytest.approx(shares[:2, 2:, 0].mean())


def naive_texture(grey):
    y, x = np.indices(grey.shape).reshape(2, -1)
    plane = np.column_stack([np.ones(x.size), x, y])
    spectrum = np.fft.fft2(grey - (plane @ np.linalg.lstsq(plane, grey.ravel())[0]).reshape(grey.shape))
    wave = np.fft.fftfreq(grey.shape[1]) - 1j * np.fft.fftfreq(grey.shape[0])[:, None]
    sigmas = 2 * math.sqrt(2 * math.log(2))  # in a Gaussian's width at half height
    magnitudes = []
    for scale, direction in itertools.product(range(5), range(6)):
        radial = (abs(wave) - 0.375 / 2**scale) / (0.25 / 2**scale / sigmas)
        angular = np.angle(wave * np.exp(-1j * direction * np.pi / 6)) / (np.pi / 6 / sigmas)
        magnitudes.append(abs(np.fft.ifft2(spectrum * np.exp(-(radial**2 + angular**2) / 2))).ravel())
    moments = np.concatenate([np.mean(magnitudes, axis=1), np.std(magnitudes, axis=1)])
    return np.concatenate([[grey.mean(), grey.std()], np.log(moments + 0.01)])


@pytest.mark.parametrize("size", [(200, 200), (131, 97), (20, 24)])
def test_texture_matches_filtering_at_full_size(size):
    grey = noise(*size) / 4 + np.arange(size[1]) / 2
    grey[size[0] // 2, 5:] += 80
    found = texture.homogeneous_texture(grey.astype(np.float32))
    np.testing.assert_allclose(found[:2], naive_texture(grey)[:2], rtol=1e-6)
    # Gains below 0.001 are dropped, which shows in channels that a tiny image leaves empty.
    np.testing.assert_allclose(np.exp(found[2:]), np.exp(naive_texture(grey)[2:]), rtol=0.05, atol=0.002)


@pytest.mark.parametrize(("scale", "degrees", "size"), [(0, 0, 200), (1, 30, 200), (2, 120, 1100)])
def test_a_wave_excites_its_own_channel_at_any_image_size(scale, degrees, size):
    y, x = np.indices((size, size))
    along = x * math.cos(math.radians(degrees)) - y * math.sin(math.radians(degrees))
    found = texture.homogeneous_texture((128 + 100 * np.cos(0.75 * np.pi / 2**scale * along)).astype("f4"))
    strongest = 2 + found[2:32].argmax()
    assert texture.COLUMNS[strongest] == f"energy_scale{scale}_{degrees}deg"
    assert math.exp(found[strongest]) == pytest.approx(50, rel=0.05)  # The wave breaks at the border.


def axes(degrees, size=301):
    y, x = np.indices((size, size)) - size // 2
    turned = (x - 1j * y) * np.exp(-1j * math.radians(degrees))
    return turned.real, turned.imag


def test_a_disc():
    np.testing.assert_allclose(shape.shape_measures(np.hypot(*axes(0)) < 100), shape.DOT, atol=0.012)


@pytest.mark.parametrize("degrees", [0, 20, 45, 90, 150])
def test_an_ellipse_and_a_square_at_any_angle(degrees):
    u, v = axes(degrees)
    convexity, ratio, compactness, circular, elliptic, cos, sin = shape.shape_measures(
        np.hypot(u, 3 * v) < 120
    )
    assert convexity == pytest.approx(1, abs=0.015)
    assert compactness == pytest.approx(2 * np.pi * math.sqrt(120 * 40) / (480 * ellipe(8 / 9)), abs=0.015)
    turn = np.linspace(0, 2 * np.pi, 1000, endpoint=False)
    x, y, arc = 3 * np.cos(turn), np.sin(turn), np.hypot(3 * np.sin(turn), np.cos(turn))
    assert ratio == pytest.approx(math.sqrt(arc @ y**2 / (arc @ x**2)), abs=0.01)
    assert circular == pytest.approx(
        arc @ (x**2 + y**2) * arc.sum() / (arc @ np.hypot(x, y)) ** 2 - 1, abs=0.005
    )
    assert elliptic < 0.01
    assert (math.degrees(math.atan2(sin, cos)) / 2 + 1) % 180 == pytest.approx(degrees + 1, abs=0.5)
    variance = 4 / 3 / ((math.sqrt(2) + math.asinh(1)) / 2) ** 2 - 1
    expected = [1, 1, math.sqrt(np.pi) / 2, variance, variance, 0, 0]
    np.testing.assert_allclose(shape.shape_measures(np.maximum(abs(u), abs(v)) < 90), expected, atol=0.015)


def test_a_cross_is_not_convex_and_specks_do_not_count():
    u, v = np.abs(axes(0))
    cross = (np.minimum(u, v) < 30) & (np.maximum(u, v) < 90)
    assert shape.shape_measures(cross)[0] == pytest.approx((1 + math.sqrt(2)) / 3, abs=0.015)
    speckled = cross.copy()
    speckled[:3, :3] = speckled[9, 9] = True
    np.testing.assert_array_equal(shape.shape_measures(speckled), shape.shape_measures(cross))


@examples
@given(st.integers(0, 999), st.floats(0.1, 0.9))
def test_each_region_has_one_closed_outline_with_the_right_hull(seed, density):
    mask = np.random.default_rng(seed).random((17, 23)) < density
    labels, count = ndimage.label(mask, np.ones((3, 3)))
    steps, ends = outlines.outlines(mask)
    assert len(ends) - 1 == count
    for region, (start, end) in enumerate(itertools.pairwise(ends), 1):
        pixels = np.argwhere(labels == region)
        moves = np.column_stack([outlines._DOWN[steps[start:end]], outlines._RIGHT[steps[start:end]]])
        assert not moves.sum(axis=0).any()
        solid = ndimage.binary_fill_holes(labels == region)
        border = set(map(tuple, np.argwhere(solid & ~ndimage.binary_erosion(solid))))
        assert {tuple(pixels[0]), *map(tuple, pixels[0] + moves.cumsum(axis=0))} == border
        if np.linalg.matrix_rank(pixels - pixels[0]) == 2:
            assert outlines.hull_perimeter(pixels.T.copy()) == pytest.approx(ConvexHull(pixels).area)


@pytest.mark.parametrize("contrast", [-40, 40])
def test_the_threshold_finds_a_dark_or_light_defect_under_uneven_light(contrast):
    u, v = axes(30)
    defect = np.hypot(u - 40, 3 * v) < 45
    grey = 70 + np.arange(301) / 3 + contrast * defect + np.random.default_rng(0).normal(0, 8, u.shape)
    found = shape.threshold(grey.astype(np.float32))
    assert (found & defect).sum() / (found | defect).sum() > 0.9


@examples
@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2, max_side=30)))
def test_any_image_has_finite_values_whatever_its_depth_and_channels(grey):
    values = describe_pixels(grey)
    assert values.shape == (len(COLUMNS),) and np.isfinite(values).all()
    assert np.isfinite(describe_pixels(grey, grey & 1)).all()
    deep = grey.astype(np.uint16) * 257
    for same in (np.dstack([grey] * 3), deep, deep.astype(">u2"), np.dstack([deep] * 3), grey.copy("F")):
        np.testing.assert_array_equal(describe_pixels(same), values)


@pytest.mark.parametrize("size", [(1, 200_000), (70_000, 3), (1300, 1700)])
def test_extreme_sizes(size):
    assert np.isfinite(describe_pixels(noise(*size))).all()


@pytest.mark.parametrize("pixels", [np.zeros((4, 4)), noise(4), noise(0, 4), noise(4, 4, 2)])
def test_other_arrays_are_refused(pixels):
    with pytest.raises(InputError, match="Pixels have"):
        describe_pixels(pixels)
