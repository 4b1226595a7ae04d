import sys

from nfq.cli import main

sys.exit(main())
