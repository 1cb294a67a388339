"""What goes with each kind of defect, and how new rows differ from old ones."""
