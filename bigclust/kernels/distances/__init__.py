"""Distances between rows and points, in tiles."""
