"""Statistics into passes and Dask graphs; checkpoints, memory and progress."""
