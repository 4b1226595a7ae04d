"""What every other package may use: errors, random streams, the machine, timers and files."""
