"""What a task is: its definition and fields, the registry, and its parameters and their samplers."""
