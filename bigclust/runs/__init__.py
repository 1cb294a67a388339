"""A run's folder. `job` writes one, and `finished_run` opens one; the subpackages have its parts."""
