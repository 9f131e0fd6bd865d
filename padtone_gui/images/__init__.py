"""The grid, the inspector and the history."""
