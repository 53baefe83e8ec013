"""Generates the functions of the task table around a user's compiled functions."""
