"""The pages of the window's centre."""
