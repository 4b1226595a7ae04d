"""Environments. This is the only package that imports Gymnasium."""
