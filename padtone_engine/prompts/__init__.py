"""Prompt files and sets."""
