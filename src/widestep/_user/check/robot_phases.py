"""Records a robot's state between the phases of each step, so that `check_task` can repeat each phase by itself."""

from dataclasses import dataclass

import numpy as np

from widestep._user.robots.callbacks import BLOCK_FUNCTION, BlockView, Callbacks
from widestep._user.robots.robot_task import RobotTask


@dataclass
class Phases:
    """The whole records of the first block's envs, as `control` left them and as the physics then did."""

    controlled: np.ndarray
    simulated: np.ndarray


class RecordedRobot(RobotTask):
    """A robot that adds to `phases` on every step. It shares the compiled code of the one that it is made from."""

    def __init__(self, robot: RobotTask) -> None:
        super().__init__(robot.task, robot)
        self.phases: list[Phases] = []
        self._callbacks = Callbacks(self.fields(exact=False))

    def _table_arguments(self, backend: str) -> dict[str, int]:
        arguments = super()._table_arguments(backend)
        simulate = BLOCK_FUNCTION(arguments["physics"])

        def physics(block: BlockView) -> None:
            controlled = self.robot.whole(block.state, block.carried)
            if not simulate(block.address):  # Only Ctrl-C stops it.
                raise KeyboardInterrupt
            if block.first_index == 0:
                self.phases.append(Phases(controlled, self.robot.whole(block.state, block.carried)))

        return arguments | {"physics": self._callbacks.on_block(physics)}

    def failure(self, env: int, cause: int) -> BaseException:
        return self._callbacks.exception(cause) if self._callbacks.has_exception else super().failure(env, cause)
