"""Finding, describing and loading models, and one adapter per family."""
