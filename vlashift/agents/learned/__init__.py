"""Policies that `vlashift train` makes."""
