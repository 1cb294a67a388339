"""Matrices, and files of several arrays."""
