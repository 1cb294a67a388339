"""Joining and starting Dask clusters, and the page on their dashboard."""
