"""Estimates and intervals, from stored scores and features."""
