"""The theme, and the small parts that features share."""
