import sys

from linlens.cli import main

sys.exit(main())
