"""What the user has set, and the controls that set it."""
