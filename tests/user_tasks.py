"""Small user-defined tasks for the tests. `slider` is a tuple task, and the others are typed.

Each factory takes keywords that override the arguments of `Task`, and gives every task a new id. The stored pickles in
`fixtures/` refer to the tasks' functions by name, so do not rename them.
"""

import contextlib
import itertools

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete

import widestep
from widestep._tasks.registry import remove_task

_numbers = itertools.count()


def reset(p, rng):
    return 1.0, 0


def step(state, action, p, rng):
    return (state[0] + p.dt * action, state[1] + 1), 1, False


def observe(state, p):
    return state


def slider(**changes):
    """Return a task in which the action moves `x` by `dt`, and `t` counts the steps."""
    fields = {
        "id": f"Slider{next(_numbers)}-v0",
        "state": ("x", "t"),
        "params": {"dt": 0.5},
        "reset": reset,
        "step": step,
        "observe": observe,
        "observation_space": Box(-np.inf, np.inf, (2,)),
        "action_space": Discrete(3, start=-1),
        "max_episode_steps": 20,
    }
    return widestep.Task(**fields | changes)


def forget_tasks_afterwards():
    """Serve as a fixture that removes the tasks registered meanwhile, since other tests expect only built-in ones."""
    known = widestep.task_ids()
    yield
    for id in set(widestep.task_ids()) - set(known):
        remove_task(id)


@contextlib.contextmanager
def registered(task):
    """Register the task for the length of a `with` block, which gets its id."""
    widestep.register(task)
    yield task.id
    remove_task(task.id)


MOVES = ((0, 1), (1, 0), (0, -1), (-1, 0))


def _walk_reset(s, p, rng):
    s.row, s.column = rng.integers(3), rng.integers(3)


def _walk_step(s, action, p, rng):
    down, right = MOVES[action]
    s.bumps += not (0 <= s.row + down < 4 and 0 <= s.column + right < 4)
    s.row, s.column = min(max(s.row + down, 0), 3), min(max(s.column + right, 0), 3)
    arrived = s.row == 3 and s.column == 3
    return p.prize if arrived else -1.0, arrived


def _walk_observe(s, p, out):
    out[0] = 4 * s.row + s.column


def _walk_mask(s, p, out):
    out[:] = s.column < 3, s.row < 3, s.column > 0, s.row > 0


def _walk_draw(s, p):
    return ((0, s.column / 2 - 0.75, 0.75 - s.row / 2, 0, 0.5, 0.5, 1, 0, 0),)


def walk(**changes):
    """Return a walk on a 4x4 grid, with Discrete spaces, info, a `draw` function and a mask that forbids leaving.

    info["bumps"] counts the masked actions that were taken.
    """
    fields = {
        "id": f"Walk{next(_numbers)}-v0",
        "state": {"row": int, "column": np.uint8, "bumps": np.int32},
        "params": {"prize": 10},
        "reset": _walk_reset,
        "step": _walk_step,
        "observe": _walk_observe,
        "action_mask": _walk_mask,
        "draw": _walk_draw,
        "info": ("bumps",),
        "observation_space": Discrete(16),
        "action_space": Discrete(4),
        "max_episode_steps": 12,
    }
    return widestep.Task(**fields | changes)


def _shop_reset(s, p, rng):
    s.stock[:] = 2
    s.cash = 18_000_000


def _shop_step(s, action, p, rng):
    s.stock += action
    s.overflows += s.stock.max() > 5
    earned = -p.cost * action.sum()
    for k in range(2):
        sold = min(s.stock[k], rng.poisson(1.0))
        s.stock[k] = min(s.stock[k] - sold, 5)
        earned += sold * p.prices[s.day, k]
    s.cash += earned
    s.day += 1
    return earned, False, s.day == len(p.prices)


def _shop_observe(s, p, out):
    out["stock"][:] = s.stock
    out["weekday"][0] = s.day % 7
    out["prices"][:] = p.prices[s.day % len(p.prices)]


def _shop_mask(s, p, out):
    for order in range(3):
        out[order] = s.stock[0] + order <= 5
    for order in range(4):
        out[3 + order] = s.stock[1] + order <= 5


def shop(**changes):
    """Return a shop with Dict observations, masked MultiDiscrete actions, a table, and a step that truncates.

    info["overflows"] counts the masked actions that were taken.
    """
    fields = {
        "id": f"Shop{next(_numbers)}-v0",
        "state": {"cash": float, "day": int, "stock": (np.int32, 2), "overflows": np.int16},
        "params": {"cost": 0.5},
        "tables": {"prices": 1 + np.arange(20.0).reshape(10, 2) / 8},
        "reset": _shop_reset,
        "step": _shop_step,
        "observe": _shop_observe,
        "action_mask": _shop_mask,
        "info": ("cash", "stock", "overflows"),
        "observation_space": Dict(stock=Box(0, 5, (2,), np.uint8), weekday=Discrete(7), prices=Box(0, 100, (2,))),
        "action_space": MultiDiscrete([3, 4]),
    }
    return widestep.Task(**fields | changes)


def _dot_reset(s, p, rng):
    s.place[:] = rng.uniform(0, 5, 2)


def _dot_step(s, action, p, rng):
    for k in range(2):
        s.place[k] = min(max(s.place[k] + action[k], 0), 5)
    return -s.place[0] - s.place[1], False


def _dot_observe(s, p, out):
    out[int(s.place[0]), int(s.place[1])] = 255


def dot(**changes):
    """Return a task that moves a dot on a screen. Its observations are uint8 images, and its actions float64."""
    fields = {
        "id": f"Dot{next(_numbers)}-v0",
        "state": {"place": (float, 2)},
        "reset": _dot_reset,
        "step": _dot_step,
        "observe": _dot_observe,
        "observation_space": Box(0, 255, (6, 6, 3), np.uint8),
        "action_space": Box(-1, 1, (2,), np.float64),
        "max_episode_steps": 8,
    }
    return widestep.Task(**fields | changes)


def scratch(step, **changes):
    """Return a typed task for testing `step`, with fields of many kinds. `step` may put its results in `s.seen`."""
    arrays = {"row": (np.int32, 4), "grid": (float, (3, 3)), "seen": (float, 9)}
    fields = {
        "id": f"Scratch{next(_numbers)}-v0",
        "state": {"x": float, "n": int, "byte": np.uint8} | arrays,
        "params": {"size": 2},
        "tables": {"data": np.arange(12.0).reshape(4, 3)},
        "reset": _scratch_reset,
        "step": step,
        "observe": lambda s, p, out: None,
        "observation_space": Box(0, 1, (2,)),
        "action_space": Discrete(100, start=-50),
    }
    return widestep.Task(**fields | changes)


def _scratch_reset(s, p, rng):
    s.row[:] = 3, 1, 4, 1
    for k in range(9):
        s.grid[k // 3, k % 3] = (k * k + 1) % 7


def started(task, num_envs, **keywords):
    """Register the task if necessary, and return envs for it that have been reset with seed 0."""
    if task.id not in widestep.task_ids():
        widestep.register(task)
    envs = widestep.make_vec(task.id, num_envs, **keywords)
    envs.reset(seed=0)
    return envs
