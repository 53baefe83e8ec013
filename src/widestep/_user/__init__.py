"""Users' own tasks. Only `compiler` imports Numba, and it is itself imported when a task is first compiled."""
