"""Learning from a simulator, and judging a policy by its episodes."""
