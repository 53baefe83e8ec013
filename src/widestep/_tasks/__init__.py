"""Tasks as the envs see them: each built-in task's specification, the registry, and physics parameters."""
