"""Records envs to video files."""
