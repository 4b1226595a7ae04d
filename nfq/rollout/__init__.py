"""Policies at work in environments: collecting, evaluating and playing."""
