"""From clusters to decisions: votes, examples, rows to review, and what is unfamiliar."""
