"""The Padtone window."""
