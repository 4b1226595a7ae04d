"""Gymnasium environments, the built-in tasks, and batches of either."""
