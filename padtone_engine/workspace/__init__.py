"""The folder that keeps results."""
