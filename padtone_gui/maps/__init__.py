"""Causal maps."""
