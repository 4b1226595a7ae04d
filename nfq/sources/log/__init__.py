"""Learning and scoring from a log."""
