"""Sweeps: many training runs over seeds and settings, and the study that holds their results."""
