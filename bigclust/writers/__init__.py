"""Tables of results into files and databases: whole, or not at all."""
