"""The replay buffer, its scaling, the loss, and the engines that minimise it."""
