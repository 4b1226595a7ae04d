import sys

from nfq.cli import program

sys.exit(program())
