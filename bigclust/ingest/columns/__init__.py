"""Which column is what: the features, and the context with its types."""
