"""Joins a user's task that has a model to its physics: widestep's 3D engine, or MuJoCo itself."""
