"""k-means and its mini-batch and fuzzy forms."""
