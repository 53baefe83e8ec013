import numpy as np

FAILURE_DIVERGED: int
FAILURE_TOO_MANY_CONTACTS: int
CAUSE_STATE_OVERFLOWED: int

def workspace_bytes(engine: int, model: np.ndarray) -> int: ...
def new_workspaces(engine: int, model: np.ndarray, threads: int) -> np.ndarray: ...
def rollout(
    engine: int,
    model: np.ndarray,
    workspaces: np.ndarray,
    qpos: np.ndarray,
    qvel: np.ndarray,
    ctrl: np.ndarray,
    parameters: np.ndarray,
    outputs: dict[int, np.ndarray],
    *,
    frame_skip: int,
    step_cost: float,
) -> tuple[np.ndarray, np.ndarray]: ...
