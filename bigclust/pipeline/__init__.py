"""What the commands do: their stages, their folders and their summaries."""
