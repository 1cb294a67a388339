import uuid

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from bigclust.data import locks


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(locks, "BEAT", 0.05)
    monkeypatch.setattr(MemoryFileSystem, "store", {})  # or its files would outlive the test
    return f"memory://{uuid.uuid4().hex}"


@pytest.fixture(params=["disk", "object store"])
def out(request, tmp_path, monkeypatch):
    # A lease that is renewed at random times would shift the count of the steps.
    monkeypatch.setattr(locks._Lease, "renew", lambda self: None)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)  # Thousands would take long.
    return str(tmp_path / "out") if request.param == "disk" else f"{request.getfixturevalue('bucket')}/out"
