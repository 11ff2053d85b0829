"""Policies: the baselines, the scripted expert, and loading a user's own."""
