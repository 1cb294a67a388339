"""A run's folder: its lock, identity, checkpoints and contents."""
