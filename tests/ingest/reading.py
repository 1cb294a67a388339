"""Three groups of defects, and what a reader makes of a source."""

import numpy as np
import pandas as pd

from bigclust.ingest.pipeline import ingest

RANDOM = np.random.default_rng(0)
KIND = RANDOM.choice(3, 120, p=[0.5, 0.3, 0.2])
X = (np.array([[2, 2, 90], [40, 1, 140], [9, 8, 30]])[KIND] * RANDOM.lognormal(0, 0.15, (120, 3))).round(3)
CLEAN = pd.DataFrame(X, columns=["length", "width", "grey"])
HOLES = RANDOM.random(X.shape) < 0.03
HOLED = np.where(HOLES, np.nan, X)


def stored(source, folder, **options):
    return ingest(source, folder / "store.zarr", overwrite=True, **options)


def assert_features(source, folder, expected, **options):
    store = stored(source, folder, **options)
    np.testing.assert_array_equal(store.features[:], expected)
    return store
