import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bigclust.kernels.distances import point_groups
from bigclust.kernels.distances.point_groups import PointGroups, narrowed
from bigclust.kernels.features import columns
from bigclust.kernels.features.projection import project
from bigclust.kernels.methods.mixture import QuadraticForms

SHAPES = [(1, 1), (5, 3), (16, 12), (17, 13), (70, 24), (33, 40)]


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_the_lowest_form_is_that_of_the_formula(count, width):
    random = np.random.default_rng(width)
    means, points = random.normal(size=(count, width)), random.normal(size=(101, width))
    whiteners, factors = np.tril(random.normal(size=(count, width, width))), random.uniform(1, 2, count)
    offsets = np.einsum("cij,pcj->pci", whiteners, points[:, None] - means)
    forms = QuadraticForms.of(means, whiteners, factors, 8)
    assert np.array_equal(
        forms.lowest(narrowed(points)), ((np.square(offsets).sum(2) + 8) * factors).argmin(1)
    )
    assert set(forms.lowest(narrowed(points * 1e300))) <= set(range(count))


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_the_nearest_point_is_sought_in_the_rows_own_group(monkeypatch, count, width):
    monkeypatch.setattr(point_groups, "CACHED_ROWS", 128)
    random = np.random.default_rng(width)
    points, values = random.normal(size=(count, width)), random.normal(size=(201, width))
    groups = random.permutation(np.arange(count) % 4 == 1).astype(int)
    own = random.choice(groups, len(values))
    distances = np.where(own[:, None] == groups, cdist(values, points), np.inf)
    assert np.array_equal(PointGroups.of(points, groups).nearest(narrowed(values), own), distances.argmin(1))


@pytest.mark.parametrize(("count", "width"), SHAPES)
def test_a_row_is_projected_and_rescaled_alike_wherever_it_lies(count, width):
    random = np.random.default_rng(width)
    values, axes = random.normal(size=(67, width)), random.normal(size=(width, count))
    origin, factor = random.normal(size=(2, width))
    np.testing.assert_allclose(project(values, origin, axes), (values - origin) @ axes, atol=1e-12)
    assert np.array_equal(project(values, origin, axes)[1:], project(values[1:], origin, axes))
    assert np.array_equal(columns.rescaled(values, origin, factor), (values - origin) * factor)


def test_float16_is_converted_as_numpy_does_it(monkeypatch):
    monkeypatch.setattr(columns, "_FEW_VALUES", 0)
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    singles = halves.astype(np.float32)
    np.testing.assert_array_equal(columns.converted(halves, singles.dtype), singles)
    with np.errstate(all="ignore"):
        ties = (singles[1:] + singles[:-1]) / 2
        singles = np.r_[
            singles, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 1.1 * singles, -singles * 1e20
        ]
        np.testing.assert_array_equal(columns.converted(singles, halves.dtype), singles.astype(np.float16))
