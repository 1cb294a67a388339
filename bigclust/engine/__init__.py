"""Statistics into passes and Dask graphs; clusters; progress."""
