"""Arrays that wait on this machine's disk.

The files have no names, so nobody else can open them, and the system frees them even after a kill.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from pathlib import Path

import dask
import numpy as np
import psutil

_FILE_BYTES = 1 << 30  # Each file stays open, and many systems allow a process only 1,024.
_ON_DISK = "/var/tmp"
_thread = threading.local()


def spill_folder() -> str:
    if chosen := dask.config.get("temporary_directory", None):
        return str(chosen)
    usual = tempfile.gettempdir()
    in_memory = {disk.mountpoint for disk in psutil.disk_partitions(all=True) if disk.fstype == "tmpfs"}
    is_unfit = usual in in_memory and "TMPDIR" not in os.environ
    return _ON_DISK if is_unfit and os.access(_ON_DISK, os.W_OK) else usual


class SpillFile:
    """One thread writes it, and any may read. It is freed with the last reference to it."""

    def __init__(self) -> None:
        self.folder, self.size = spill_folder(), 0
        Path(self.folder).mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(buffering=0, dir=self.folder)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    @classmethod
    def of_this_thread(cls) -> "SpillFile":
        file = _thread.latest() if hasattr(_thread, "latest") else None
        if file is None or file.size >= _FILE_BYTES:
            _thread.latest = weakref.ref(file := cls())
        return file

    def append(self, arrays: Iterable[np.ndarray]) -> list[int]:
        """Returns where each starts."""
        starts = []
        for array in arrays:
            starts.append(self.size)
            rest = array.ravel().view(np.uint8).data
            while rest:
                try:
                    written = os.pwrite(self._file.fileno(), rest, self.size)
                except OSError as error:
                    raise OSError(
                        f"Rows that do not fit in memory could not be written to {self.folder}: "
                        f"{error.strerror}. Make room there, or point TMPDIR (on a cluster, Dask's "
                        "temporary-directory) at a disk with ten times the data's size free."
                    ) from error
                self.size, rest = self.size + written, rest[written:]
        return starts

    def read_into(self, out: np.ndarray, start: int) -> None:
        rest = out.data.cast("B")
        while rest:  # One call reads at most 2 GB.
            if not (read := os.preadv(self._file.fileno(), [rest], start)):
                raise OSError(f"A temporary file in {self.folder} was cut short.")
            start, rest = start + read, rest[read:]
