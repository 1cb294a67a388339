"""Step 3: each column's role, as a feature or as context with its type."""
