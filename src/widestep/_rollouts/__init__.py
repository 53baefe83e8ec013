"""Runs policies in envs for many steps, and records the transitions, statistics and timings."""
