"""Delimited and aligned text, workbooks and KLARF."""
