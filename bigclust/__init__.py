"""Out-of-core clustering and cluster validation."""

__version__ = "0.1.0.dev0"
