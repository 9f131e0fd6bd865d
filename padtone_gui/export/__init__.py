"""Previews and saves figures, tables and reports."""
