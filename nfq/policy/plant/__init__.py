"""A plant's policy: a controller around the network, and its alarm."""
