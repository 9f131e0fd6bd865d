"""Times Padtone against a plain script, on the user's own model and device."""
