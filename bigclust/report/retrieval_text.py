"""The old place of these two, until their callers have moved."""

from bigclust.report.text import of_comparison, of_search

__all__ = ["of_comparison", "of_search"]
