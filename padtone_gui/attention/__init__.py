"""The attention views."""
