"""Reads MuJoCo models for the 3D engine of cext/tasks/spatial/, and runs them as `Physics`."""
