"""How good a labelling is. Each index is one file, listed in `indices.INDICES`."""
