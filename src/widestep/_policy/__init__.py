"""Implements `MLPPolicy`: its weights, the spaces that it acts in, its file format and its conversions for PyTorch."""
