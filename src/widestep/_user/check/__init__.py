"""Implements `check_task`, which plays random episodes of a task and looks for mistakes in it."""
