"""What a folder stores, and the last read that writes it."""
