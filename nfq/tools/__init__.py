"""The work behind the commands report, tune and bench."""
