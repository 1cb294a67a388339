"""An HDF5 dataset's values, masked where a virtual dataset has nothing behind it."""

import math
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from bigclust.data.packing import Packing, unmasked
from bigclust.data.source import check_chunk_size

_RECHUNK = "Write it again with smaller chunks, as h5repack -l CHUNK=... does"


class Hdf5Values:
    """HDF5 silently gives the fill value, by default 0, for a source file that it cannot find."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.dataset, self.shape, self.dtype = dataset, dataset.shape, dataset.dtype
        self.packing = Packing.of(dataset.attrs, dataset.dtype, dataset.fillvalue)
        sources = dataset.virtual_sources() if dataset.is_virtual else []
        self._sources = [(source, self._is_there(source)) for source in sources]
        self.absent_files = sorted({source.file_name for source, there in self._sources if not there})

    def __getitem__(self, region: tuple[slice, ...]) -> np.ndarray:
        if self.dataset.id.get_create_plist().get_nfilters():  # Other chunks are read in parts.
            what = f"{self.dataset.name.lstrip('/')!r} in {Path(self.dataset.file.filename).name}"
            check_chunk_size(what, math.prod(self.dataset.chunks) * self.dtype.itemsize, _RECHUNK)
        stored = self.dataset[region]
        values = self.packing.unpack(stored) if self.packing else stored
        if not self.dataset.is_virtual or self.dtype.kind not in "biuf":
            return values
        backed = np.zeros(stored.shape, bool)
        starts = [part.start or 0 for part in region] + [0] * (stored.ndim - len(region))
        # Absent sources last, since the bounds of interleaved ones overlap.
        for source, there in sorted(self._sources, key=lambda entry: not entry[1]):
            bounds = zip(*source.vspace.get_select_bounds(), starts, strict=True)
            backed[*(slice(max(low - at, 0), max(high + 1 - at, 0)) for low, high, at in bounds)] = there
        return unmasked(np.ma.array(values, mask=~backed & (stored == self.dataset.fillvalue)))

    def _is_there(self, source: Any) -> bool:
        """Looks where HDF5 does: at the name itself, and beside the virtual dataset's own file."""
        if source.file_name == ".":
            return source.dset_name in self.dataset.file
        named, folder = Path(source.file_name), Path(self.dataset.file.filename).parent
        for path in filter(Path.is_file, (folder / named, folder / named.name, named)):
            with h5py.File(path, "r") as file:
                return source.dset_name in file
        return False
