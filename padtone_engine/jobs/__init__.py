"""Typed jobs, the child processes that run them, and the client that queues them. Nothing here knows Qt."""
