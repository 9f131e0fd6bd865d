"""The `padtone` command."""
