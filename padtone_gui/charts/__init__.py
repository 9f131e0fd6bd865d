"""Charts and tables on screen."""
