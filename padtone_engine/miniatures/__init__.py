"""The scenes, training and measurement of the built-in models."""
