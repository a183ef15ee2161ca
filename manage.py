#!/usr/bin/env python
"""The `anpr` command, under the name that Django developers expect."""

from anpr_site.cli import main

if __name__ == "__main__":
    main()
