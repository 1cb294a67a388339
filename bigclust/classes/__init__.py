"""Labels, the classifier, the review lists, and what is unfamiliar."""
