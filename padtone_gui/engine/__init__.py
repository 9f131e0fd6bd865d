"""The child processes that do the window's slow work, and the thread that supervises each."""
