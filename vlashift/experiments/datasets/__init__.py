"""Demonstrations: recording them, their files, and looking at them again."""
