"""Measures `refine`, with three seeds for each way of mending each fault."""
