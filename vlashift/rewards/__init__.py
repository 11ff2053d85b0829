"""Rewards, as functions of what a Scene reports."""
