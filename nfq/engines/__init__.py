"""The k-loop of a method on a buffer, in three implementations."""
