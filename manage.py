#!/usr/bin/env python
"""The same program as the ``samovar`` command."""

from samovar.cli import main

if __name__ == "__main__":
    main()
