"""Defines the taxi problem of Dietterich (2000) as a typed task, and trains PPO on it.

The task shows integer state, helper functions and an action mask. States and actions are numbered as in Gymnasium.
"""

import numpy as np
from gymnasium.spaces import Discrete

import widestep

SOUTH, NORTH, EAST, WEST, PICK_UP, DROP_OFF = range(6)
STANDS = ((0, 0), (0, 4), (4, 0), (4, 3))  # Each taxi stand is given as (row, column).
ABOARD = 4  # `s.passenger` is the index of a stand, or this value when the passenger is in the taxi.
WALL_TO_THE_EAST = np.array(
    [[0, 1, 0, 0, 1], [0, 1, 0, 0, 1], [0, 0, 0, 0, 1], [1, 0, 1, 0, 1], [1, 0, 1, 0, 1]], dtype=bool
)


def stand_here(s):
    """Return the index of the stand that the taxi is at, or -1 if there is none."""
    for stand in range(4):
        if STANDS[stand] == (s.row, s.column):
            return stand
    return -1


def can_move(s, direction):
    if direction in (SOUTH, NORTH):
        return s.row < 4 if direction == SOUTH else s.row > 0
    return not WALL_TO_THE_EAST[s.row, s.column if direction == EAST else s.column - 1]


def reset(s, p, rng):
    s.row, s.column = rng.integers(5), rng.integers(5)
    s.passenger = rng.integers(4)
    s.destination = (s.passenger + rng.integers(1, 4)) % 4


def step(s, action, p, rng):
    stand = stand_here(s)
    if action < PICK_UP:
        if can_move(s, action):
            s.row += (action == SOUTH) - (action == NORTH)
            s.column += (action == EAST) - (action == WEST)
    elif action == PICK_UP and stand == s.passenger:
        s.passenger = ABOARD
    elif action == DROP_OFF and s.passenger == ABOARD and stand >= 0:
        s.passenger = stand
        if stand == s.destination:
            return 20, True
    else:
        return -10, False
    return -1, False


def observe(s, p, out):
    out[0] = ((s.row * 5 + s.column) * 5 + s.passenger) * 4 + s.destination


def action_mask(s, p, out):
    for direction in range(4):
        out[direction] = can_move(s, direction)
    out[PICK_UP] = stand_here(s) == s.passenger
    out[DROP_OFF] = s.passenger == ABOARD and stand_here(s) >= 0


TASK = widestep.Task(
    "OwnTaxi-v0",
    state={"row": np.int8, "column": np.int8, "passenger": np.int8, "destination": np.int8},
    reset=reset,
    step=step,
    observe=observe,
    action_mask=action_mask,
    observation_space=Discrete(500),
    action_space=Discrete(6),
    max_episode_steps=200,
)
widestep.register(TASK)

if __name__ == "__main__":
    agent = widestep.PPO(TASK.id, seed=0, hidden=(32,), learning_rate=0.01, ent_coef=0.02, normalize=False)
    agent.learn(400_000)
    envs = widestep.make_vec(TASK.id, 1000)
    baseline, trained = (widestep.evaluate(envs, policy, seed=1).mean() for policy in (None, agent.policy()))
    print(f"mean return: {baseline:.1f} with random allowed actions, {trained:.1f} trained; the best is about 7.9")
    if trained < 0:
        raise SystemExit("the taxi did not learn its way")
