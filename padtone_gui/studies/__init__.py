"""Building, running and reading studies."""
