"""A folder's labels: read from people's tables, kept in a log, and handed on to later folders."""
