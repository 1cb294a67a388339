"""Ward and single link: one tree of merges, cut for every k."""
