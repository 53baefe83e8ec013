"""The benchmark suite. `bench/run` sets it up and runs it, and docs/performance.md describes its method."""
