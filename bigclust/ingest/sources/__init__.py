"""Step 1: from the paths, URLs and globs that users name to single files."""
