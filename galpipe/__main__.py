"""`python -m galpipe`, the same as `galpipe`."""

from galpipe.cli import main

main()
