"""From a plant's log to a model of it, in which a controller is trained and judged."""
