"""Run folders, statistics, tables and comparisons."""
