"""What follows from a folder's classifier: the rows' classes, the summary and the review lists."""
