"""`python -m vlashift` runs the command line."""

from vlashift.cli import main

raise SystemExit(main())
