"""The training loop. It reads no files, writes none and prints nothing."""
