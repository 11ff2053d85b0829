"""Running policies under shifts, and what is made of the results."""
