import os
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import zarr
from folders import digest
from site_of_machines import Site

import bigclust


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    if os.geteuid() or not shutil.which("ip"):
        pytest.fail("These tests make network namespaces. Run `make test-services` as root.")
    site = Site(tmp_path_factory.mktemp("site"))
    try:
        site.build()
        yield site
    finally:
        site.tear_down()


@pytest.fixture(scope="session")
def job(site):
    """A store of several blocks, and what one machine makes of it without a cluster."""
    random, path = np.random.default_rng(0), site.folder / "features.zarr"
    values = random.normal(0, 4, (5, 8))[random.integers(5, size=170_000)] + random.normal(size=(170_000, 8))
    zarr.create_array(path, data=values.astype("f4"), chunks=(9_000, 8))
    options = {"k": "4,5", "scale": "standard"}
    bigclust.run(path, site.folder / "alone", **options)
    return SimpleNamespace(
        path=path,
        options=options,
        words=["-k", "4,5", "--scale", "standard"],
        digest=digest(site.folder / "alone"),
    )
