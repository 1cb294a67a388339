"""How the columns are scaled and weighted, and what is done about missing values."""
