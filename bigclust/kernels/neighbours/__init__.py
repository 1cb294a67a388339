"""Searches for the nearest rows."""
