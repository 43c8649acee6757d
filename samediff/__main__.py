"""`python -m samediff` is the `samediff` command."""

from samediff.command import main

if __name__ == "__main__":
    raise SystemExit(main())
