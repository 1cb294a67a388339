"""Vector types for Numba, on which the other kernels are written."""
