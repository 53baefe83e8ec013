"""Runs the `widestep` command when the package is started with `python -m widestep`."""

from widestep._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
