"""What a run learns from: a simulator, a log, or a model fitted to a plant's log."""
