"""Policies, and the ways to run them over many steps."""
