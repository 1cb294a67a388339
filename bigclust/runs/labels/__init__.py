"""A folder's labels: taking in, keeping and inheriting them, and the classes and lists that follow."""
