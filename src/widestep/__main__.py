"""`python -m widestep` is the `widestep` command."""

from widestep._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
