"""What observations and actions are, as plain values that a policy can save."""
