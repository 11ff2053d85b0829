"""Demonstrations: recording, storing, re-rendering and exporting them."""
