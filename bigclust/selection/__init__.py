"""Clustering for many k at once, and choosing among them."""
