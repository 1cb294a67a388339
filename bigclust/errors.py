"""What bigclust raises and warns about, and the limits that it enforces."""

MAX_COLUMNS = 65_536
MAX_CLUSTERS = 65_536


class InputError(ValueError):
    """Bad data or settings. The message names the cause and the remedy."""


class ChunkError(InputError):
    """A stored chunk is absent or damaged."""


class ClusteringWarning(UserWarning):
    """The result is valid but probably not what was hoped for."""
