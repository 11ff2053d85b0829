"""Reads words as steps in a scene. It sees no pixels."""
