"""Carries the engine's jobs and replies across Qt's threads, and shows their progress."""
