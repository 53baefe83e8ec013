"""Lessons that move physics parameters as an agent learns."""
