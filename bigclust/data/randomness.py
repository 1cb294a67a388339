"""Random numbers from a seed and a purpose."""

import zlib

import numpy as np


def generator(seed: int, purpose: str, *numbers: int, skip: int = 0) -> np.random.Generator:
    """A stream of its own for each purpose, apart from any that the user made their data with.

    `skip` moves past that many draws of `random`.
    """
    key = (zlib.crc32(purpose.encode()), *numbers)
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(seed, spawn_key=key)).advance(skip))
