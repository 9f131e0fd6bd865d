"""What can be asked for and what comes back, as plain data."""
