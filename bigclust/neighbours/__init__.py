"""Distances between rows: scanning them in tiles, exact nearest neighbours, and the approximate graph."""
