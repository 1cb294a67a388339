"""The loops of the validity indices."""
