"""Trains policies by imitation, and grounders, on demonstrations."""
