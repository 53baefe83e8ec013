"""What is behind `MLPPolicy`: its checked weights, the spaces that it acts in, its files, and PyTorch."""
