"""What every task on the 3D engine needs, whether it is built in or a user's robot."""

import numpy as np

from widestep._native import physics
from widestep._physics.model import MAX_CONTACTS, Model
from widestep._physics.packing import engine_address, engine_description


def table_sizes(model: Model, packed: np.ndarray, frame_skip: int, backend: str, exact: bool) -> dict[str, int]:
    """Return the keywords of `TaskTable` that follow from the model."""
    sizes, visible = engine_description()["sizes"], np.count_nonzero(model.tables["geoms"]["is_visible"])
    return {
        "shape_count": int(sizes["floor_shapes"] + sizes["shapes_per_geom"] * visible),
        "step_cost": model.step_cost(exact) * frame_skip,
        "workspace_bytes": physics.workspace_bytes(engine_address(backend, exact), packed),
    }


def failure_warning(task_id: str, notice: int) -> str:
    """Return the warning about an env that the engine has given up on."""
    cause = (
        f"had more than {MAX_CONTACTS} contacts between moving bodies, which is the limit"
        if notice == physics.FAILURE_TOO_MANY_CONTACTS
        else "diverged, as its parameters, state or action were too extreme for its time step"
    )
    return f"an env of {task_id} {cause}. Such an env terminates, with info['diverged'] set. This warns only once."
