"""What is learned: each method's network, target, loss and values."""
