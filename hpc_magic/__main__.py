"""`python -m hpc_magic` is the `hpc-magic` command."""

import sys

from hpc_magic.cli import main

if __name__ == "__main__":
    sys.exit(main())
