"""Records vector envs to video files."""
