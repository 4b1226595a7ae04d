"""Batched Neural Fitted Q-iteration."""
