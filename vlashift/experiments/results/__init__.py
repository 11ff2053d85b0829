"""The results of evaluations: their folders, statistics, tables and comparisons."""
