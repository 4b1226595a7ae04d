"""Compares runs and their seeds, as a table and as one HTML page."""
