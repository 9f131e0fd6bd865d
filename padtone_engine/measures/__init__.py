"""The networks that turn images and prompts into features."""
