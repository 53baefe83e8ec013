"""What every layer needs: input checks, errors, the machine's limits, backends and the file format."""
