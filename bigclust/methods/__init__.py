"""The clustering methods."""

NAMES = ("kmeans", "minibatch", "fuzzy", "ward", "single")
