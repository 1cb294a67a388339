"""Finding rows like some examples, and measuring how well features do that."""
