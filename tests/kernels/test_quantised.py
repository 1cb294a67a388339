import os
import platform
import re
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba.core.registry import cpu_target
from scipy.spatial.distance import cdist

from bigclust.kernels.distances.quantised import fill_codes, pack_codes, quantise
from bigclust.kernels.vectors.simd import cpu_has


def estimates(left, right):
    panels = pack_codes(right)
    out = np.empty((len(left.codes) + 6, len(panels.norms)), "f4")
    fill_codes(left, np.arange(len(left.codes)), panels, out)
    assert np.isinf(out[: len(left.codes), len(right.codes) :]).all()
    return out[: len(left.codes), : len(right.codes)]


@given(
    rows=st.integers(1, 120),
    columns=st.integers(1, 150),
    k=st.integers(1, 70),
    kind=st.sampled_from([("f4", 1), ("f4", 1e-20), ("f4", 1e14), ("f8", 1), ("f8", 1e-60), ("f8", 1e60)]),
    offset=st.sampled_from([0, 1e4]),
)
def test_estimates_are_within_the_rows_errors(rows, columns, k, kind, offset):
    random, (dtype, scale) = np.random.default_rng(rows), kind
    values = (scale * (offset + random.standard_t(2, size=(rows, columns)))).astype(dtype)
    points = values[random.integers(rows, size=k)] * random.choice([1, 1.001, 0.5], (k, 1)).astype(dtype)
    left, right = quantise(values, values[0]), quantise(points, values[0])
    off = np.abs(np.sqrt(estimates(left, right).clip(0)) - cdist(values, points))
    assert (off <= left.errors[:, None] + right.errors).all()
    if scale == 1:
        assert (left.errors <= 0.05 * cdist(values, values[:1])[:, 0] + 1e-16).all()


def test_products_are_exact():
    values = np.random.default_rng(0).choice([-1, -0.3, 0.6, 1], size=(50, 70)).astype("f4")
    codes = quantise(values, np.zeros(70))
    dots = (codes.codes.astype(int) @ codes.codes.astype(int).T).astype("f4")
    oracle = codes.norms[:, None] + codes.norms - 2 * codes.scales[:, None] * codes.scales * dots
    assert np.array_equal(estimates(codes, codes), oracle)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize("features", ["", "+avx2,+fma", "+avx2,+fma,+avxvnni"])
def test_products_are_exact_on_other_processors(features):
    if not all(cpu_has(cpu_target.target_context, name) for name in re.findall(r"\w+", features)):
        pytest.skip("this processor cannot run that code")
    script = f"import runpy; runpy.run_path({__file__!r})['test_products_are_exact']()"
    cpu = {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    subprocess.run([sys.executable, "-c", script], env=os.environ | cpu, check=True)
