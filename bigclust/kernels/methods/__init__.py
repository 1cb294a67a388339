"""The loops of `auto` and the hierarchies."""
