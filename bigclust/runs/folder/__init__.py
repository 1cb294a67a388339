"""Writing a folder safely: which job it holds, staging a new job, and updating a finished one."""
