"""`python -m spdjax` is the `spdjax` command."""

import sys

from spdjax.cli import main

sys.exit(main())
