"""Implements `physics="mujoco"`: a task table that runs the task's functions in plain Python, on MuJoCo itself.

The driver calls it as it calls any task, so time limits, resets, seeds and parameters work as they always do.
"""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from widestep._native.task_table import STATUS_CUT_SHORT
from widestep._physics.in_mujoco import MujocoSimulation
from widestep._tasks.fields import Field
from widestep._user.api.engine_fields import fields_of
from widestep._user.api.faults import Fault, mask_fault, observation_fault
from widestep._user.api.plain_task import PlainTask
from widestep._user.api.rng import Rng
from widestep._user.api.robot import WRITABLE_FIELDS, Robot
from widestep._user.api.state import record_dtype
from widestep._user.api.task import Task, function_label
from widestep._user.robots.callbacks import BlockView, Callbacks

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def simulate_record(simulation: MujocoSimulation, robot: Robot, whole: np.ndarray, steps: int) -> bool:
    """Advance one env's whole record by some steps of MuJoCo, or with 0 only compute its read-only fields.

    Return False, and change nothing, if the simulation diverges. The solver's warm start is that of `simulation.data`.
    """
    data = simulation.data
    if not all(np.abs(whole[name]).max(initial=0) < _FLOAT32_MAX for name in WRITABLE_FIELDS):
        return False
    for name in ("time", *WRITABLE_FIELDS):
        setattr(data, name, whole[name][()])
    if not simulation.run(steps):
        return False
    for name in ("qpos", "qvel", "act", *robot.read_fields) if steps else robot.read_fields:
        whole[name] = getattr(data, name)
    return True


class MujocoFunctions:
    """The functions of the table, for one task with one choice of its data tables.

    Attributes:
        fields: The task's arrays. The carried state ends with MuJoCo's warm start, which matters to a solver that
            stops early.
    """

    def __init__(
        self, task: Task, robot: Robot, tables: Mapping[str, np.ndarray], warn_of_divergence: Callable[[], str]
    ) -> None:
        self._task, self._robot, self._tables, self._divergence_message = task, robot, tables, warn_of_divergence
        carried = {name: robot.carried_dtype[name] for name in robot.carried_dtype.names or ()}
        carried["qacc_warmstart"] = np.dtype((np.float64, (robot.model.nv,)))
        self.fields = replace(fields_of(task), carried=Field(record_dtype(carried), in_rows=True))
        self._parameter_names = [*task.params, *(entry.name for entry in robot.model.parameters())]
        self._step_seconds = robot.model.timestep * task.frame_skip
        self._idle_workers: list[tuple[PlainTask, MujocoSimulation]] = []  # Each thread needs a pair of its own.
        self._has_warned = False
        self.callbacks = Callbacks(self.fields)

    @functools.cached_property
    def addresses(self) -> dict[str, int]:
        """The addresses of the functions, as keywords for `TaskTable`."""
        on_list, on_block = self.callbacks.on_list, self.callbacks.on_block
        return {
            "reset": on_list(functools.partial(self._visit, self._reset)),
            "renew": on_list(functools.partial(self._visit, self._renew)),
            "physics": on_block(self._step_block),
            "observe": on_block(lambda block: self._visit(lambda *_: None, block, range(block.count))),
        }

    def _step_block(self, block: BlockView) -> None:
        rewards, terminated, actions = block.output("rewards"), block.output("terminated"), block.actions()
        assert rewards is not None and terminated is not None  # noqa: PT018
        rewards[:], terminated[:] = 0, False

        def step(plain: PlainTask, simulation: MujocoSimulation, block: BlockView, env: int, whole: np.ndarray) -> bool:
            action = actions[env].reshape(self._task.action_space.shape or ())
            stream, steps = block.streams[env].tolist(), int(block.steps[env])
            whole[...] = plain.control(whole, action, Rng(stream, "control", steps)).state
            simulation.data.qacc_warmstart = block.carried["qacc_warmstart"][env]
            whole["diverged"] = not simulate_record(simulation, self._robot, whole, self._task.frame_skip)
            if whole["diverged"]:
                terminated[env] = True
                self._end_diverged(whole)
                return True
            block.carried["qacc_warmstart"][env] = simulation.data.qacc_warmstart
            whole["time"] = (steps + 1) * self._step_seconds
            result = plain.step(whole, action, Rng(stream, "step", steps))
            self._raise_for(Fault.NAN_REWARD if np.isnan(result.reward) else None, "step")
            whole[...], rewards[env], terminated[env] = result.state, result.reward, result.terminated
            if result.truncated:
                block.status[env] = STATUS_CUT_SHORT
            return result.terminated

        self._visit(step, block, block.running_envs())

    def _end_diverged(self, whole: np.ndarray) -> None:
        for name in WRITABLE_FIELDS:
            whole[name][~(np.abs(whole[name]) < _FLOAT32_MAX)] = 0
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(self._divergence_message(), RuntimeWarning, stacklevel=1)

    def _reset(
        self, plain: PlainTask, simulation: MujocoSimulation, block: BlockView, env: int, whole: np.ndarray
    ) -> None:
        try:
            whole[...] = plain.reset(Rng(block.streams[env].tolist(), "reset")).state
        except Exception as error:
            vars(error)["failed_role"] = "reset"
            raise
        self._renew(plain, simulation, block, env, whole)

    def _renew(
        self, plain: PlainTask, simulation: MujocoSimulation, block: BlockView, env: int, whole: np.ndarray
    ) -> None:
        whole["time"], whole["diverged"] = block.steps[env] * self._step_seconds, False
        simulation.data.qacc_warmstart = block.carried["qacc_warmstart"][env] = 0
        if not simulate_record(simulation, self._robot, whole, 0):
            raise unusable_state_error(self._task.id, block.first_index + env)

    def _visit(self, change: Callable[..., bool | None], block: BlockView, envs: Sequence[int]) -> None:
        """Call `change` on the whole record of each env, with its parameters in force. Then write its outputs.

        `change` returns True if it has terminated the episode.
        """
        parameters, own_count = block.parameters(len(self._parameter_names)), len(self._task.params)
        wholes = self._robot.whole(block.state, block.carried)
        outputs = {name: array for name in _OUTPUTS if (array := block.output(name)) is not None}
        with self._worker() as (plain, simulation):
            for env in envs:
                whole = wholes[env, ...]
                plain.use_parameters(dict(zip(self._parameter_names, parameters[env], strict=True)), self._tables)
                simulation.use_parameters(parameters[env][own_count:])
                try:
                    is_done = bool(change(plain, simulation, block, env, whole) or block.status[env])
                    self._write_outputs(plain, whole, outputs, env, is_done)
                except Exception as error:
                    vars(error)["failed_env"] = env
                    raise
                self._robot.split(whole, block.state[env : env + 1], block.carried[env : env + 1])

    def _write_outputs(
        self, plain: PlainTask, whole: np.ndarray, outputs: dict[str, np.ndarray], env: int, is_done: bool
    ) -> None:
        if "observations" in outputs:
            outputs["observations"][env] = observation = plain.observe(whole)
            self._raise_for(observation_fault(self._task.observation_space, observation), "observe")
        if "action_masks" in outputs:
            outputs["action_masks"][env] = mask = plain.action_mask(whole)
            self._raise_for(None if is_done else mask_fault(self._task.action_space, mask), "action_mask")
        for name in outputs["info"].dtype.names or () if "info" in outputs else ():
            outputs["info"][name][env] = whole[name]

    def _raise_for(self, fault: Fault | None, role: str) -> None:
        if fault:
            raise fault.exception(f"{function_label(self._task, role)} failed")

    @contextlib.contextmanager
    def _worker(self) -> Iterator[tuple[PlainTask, MujocoSimulation]]:
        try:
            worker = self._idle_workers.pop()
        except IndexError:
            worker = PlainTask(self._task), MujocoSimulation(self._robot.mujoco_model, self._robot.model)
        yield worker
        self._idle_workers.append(worker)


_OUTPUTS = "observations", "action_masks", "info"


def unusable_state_error(task_id: str, env: int) -> FloatingPointError:
    """Return the error for a state that the physics cannot even evaluate."""
    error = FloatingPointError(
        f"the physics of {task_id} cannot start from the state that reset or set_state gave env {env}: "
        "one of its numbers is not finite, or is far too large"
    )
    vars(error)["failed_role"] = "reset"  # The next reset then draws new numbers.
    return error
