from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bigclust.data.source import in_memory
from bigclust.engine.crosstab import CrossTable
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli, bottom_k, bottom_k_by_group, poisson_sample


@given(rows=st.integers(0, 600), count=st.integers(1, 9), levels=st.sampled_from([3, 1000]))
def test_bottom_k_samples_are_the_heads_of_a_stable_sort(rows, count, levels):
    random = np.random.default_rng(rows)
    keys, groups = random.integers(levels, size=rows).astype(float), random.integers(3, size=rows)
    keys[random.random(rows) < 0.3] = np.inf
    order = [at for at in sorted(range(rows), key=keys.__getitem__) if keys[at] < np.inf]
    assert bottom_k(keys, count).tolist() == order[:count]
    heads = [[at for at in order if groups[at] == group][:count] for group in range(3)]
    assert bottom_k_by_group(keys, groups, count).tolist() == [at for head in heads for at in head]


def test_a_bernoulli_sample_has_its_rate_whatever_the_blocks(request):
    def drawn():
        rows = Rows(in_memory(np.arange(10_000.0)[:, None]), None)
        return rows.n_blocks, *rows.reduce("sampling", [DrawBernoulli(0.1, 0, "test")])

    _, whole = drawn()
    request.getfixturevalue("small_blocks")
    blocks, sample = drawn()
    assert blocks > 1 and np.array_equal(sample.rows, whole.rows)
    assert np.array_equal(sample.values[:, 0], sample.rows) and abs(len(sample) - 1000) < 90


def test_a_poisson_sample_weighted_by_its_chances_is_unbiased():
    random = np.random.default_rng(0)
    importance = random.dirichlet(np.ones(500))
    totals = [(1 / poisson_sample(importance, random.random(500), 200)[1]).sum() for _ in range(500)]
    assert abs(np.mean(totals) - 500) < 3 * np.std(totals) / 500**0.5


@given(st.lists(st.tuples(*[st.integers(-1, 3)] * 3), max_size=50), st.integers(0, 50))
def test_a_cross_table_counts_the_rows_that_have_every_code(rows, cut):
    codes = np.array(rows, np.int32).reshape(-1, 3).T
    table = CrossTable.merged([CrossTable.of(*codes[:, :cut]), CrossTable.of(*codes[:, cut:])])
    cells = list(zip(zip(*table.codes, strict=True), table.counts, strict=True))
    assert cells == sorted(Counter(row for row in rows if min(row) >= 0).items())
