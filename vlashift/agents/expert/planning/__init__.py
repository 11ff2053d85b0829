"""Geometry and search: grasps, resting places and paths, from boxes alone. Nothing here reads a scene.

Lengths are in metres and angles in radians. Every cost is in control steps: a risk costs as much as the delay that is
worth accepting to avoid it.
"""
