"""Step 2: each source as a `Table` of Arrow batches. formats.py declares the readers."""
