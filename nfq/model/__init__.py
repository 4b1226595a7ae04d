"""Spaces, rows, networks, and the policy with its file. None of it needs torch."""
