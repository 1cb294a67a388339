import shutil
import tarfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """What the first release stored (see make_stored.py). Tests must not change it."""
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("stored") / "format-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def copy_of(released, tmp_path):
    return lambda name: shutil.copytree(released / name, tmp_path / Path(name).name)
