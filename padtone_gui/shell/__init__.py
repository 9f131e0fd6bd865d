"""The window, its menus and its tabs."""
