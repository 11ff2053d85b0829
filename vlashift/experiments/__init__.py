"""Experiments: evaluating, training and refining policies under shifts, and reporting the results."""
