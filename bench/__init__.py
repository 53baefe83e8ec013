"""The benchmark suite. `bench/run` sets it up and runs it, and docs/reference/performance.md describes its method."""
