"""A summary as findings in plain words, and as one page that opens offline."""
