"""Transitions, the buffers that hold them, and their scales."""
