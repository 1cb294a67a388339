"""Checks and transforms of a block's values."""
