"""Finds objects in pixels, follows them, and draws the abstract image."""
