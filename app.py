"""Start the page. Hugging Face Spaces runs this file; it takes the flags of `linlens serve`."""

import sys

from linlens.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
