"""Shapes of networks, on flat weights. Each works in NumPy and in torch."""
