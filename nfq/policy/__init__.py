"""A trained policy as users call it, and its file. It needs neither torch nor Numba."""
