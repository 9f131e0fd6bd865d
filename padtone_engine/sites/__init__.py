"""Named places in a run, and the functions that act there."""
