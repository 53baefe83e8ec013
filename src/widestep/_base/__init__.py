"""Holds the helpers that know nothing of envs: input checks, errors, machine limits, backends and the file format."""
