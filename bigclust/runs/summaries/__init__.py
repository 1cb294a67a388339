"""What the commands return, and so what `summary.json` holds."""
