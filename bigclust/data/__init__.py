"""Any array as blocks of rows, and the stored formats."""
