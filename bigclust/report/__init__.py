"""Results as words, and as one page that opens offline."""
