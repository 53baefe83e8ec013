"""The benchmark suite. bench/run sets it up and runs it."""
