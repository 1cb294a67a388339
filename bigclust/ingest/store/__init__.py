"""Step 4: the rows are filtered, converted, labelled, deduplicated and written."""
