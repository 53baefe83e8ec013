"""What a user writes a task with, and how its functions run as plain Python."""
