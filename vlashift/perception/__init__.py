"""Finds objects in images, tracks them, draws AbsVLA's abstract image, and checks instructions against what is seen."""
