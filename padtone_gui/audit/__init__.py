"""The pad audit."""
