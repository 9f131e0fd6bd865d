"""Says what an experiment does, alike in the window, the command line and figures."""
