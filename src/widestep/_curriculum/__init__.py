"""Implements curricula, which change physics parameters from lesson to lesson as an agent learns."""
