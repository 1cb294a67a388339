from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared_data():
    """Public data sets that may not be redistributed, so live beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the reference data sets are not beside this checkout")
    return folder
