"""Makes an agent's settings its attributes, so that an assignment takes effect, is refused, or is warned of."""

import warnings
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from widestep._learn.settings import AgentSettings


class SettingAttributes:
    """A base class that mirrors the fields of a dataclass of settings as attributes.

    A user's own attributes stay allowed. A user's subclass may even keep one under the name of a setting: it does so
    freely before the agent is constructed, and afterwards with a warning wherever the agent itself would refuse.
    """

    _ALGORITHM: ClassVar[str]  # This names the algorithm in messages and in files.
    _SETTINGS: ClassVar[type[AgentSettings]]

    _first_settings: Mapping[str, Any] = {}  # This stays empty until the agent has its settings.

    def _change_setting(self, name: str, value: object) -> object:
        """Put the value in force and return it as it was converted, or raise and change nothing."""
        raise NotImplementedError

    def _already_uses(self, name: str, value: object) -> bool:
        """Return True if assigning this value to a foreign name only records what is already so."""
        raise NotImplementedError

    def _expose_settings(self, settings: Mapping[str, Any]) -> None:
        """Make the settings readable as attributes, except under names that a subclass has already taken."""
        for name, value in settings.items():
            if not hasattr(type(self), name):
                vars(self).setdefault(name, value)
        self._first_settings = dict(settings)

    def __setattr__(self, name: str, value: object) -> None:
        if name in self._first_settings:
            try:
                value = self._assigned_setting(name, value)
            except (AttributeError, TypeError, ValueError) as error:
                if "_ALGORITHM" in vars(type(self)):  # This is one of our classes, and not a user's subclass.
                    raise
                warnings.warn(f"assigning {name} does not affect training: {error}", stacklevel=2)
        elif self._first_settings and name in self._SETTINGS.FOREIGN_NAMES and not self._already_uses(name, value):
            warnings.warn(
                f"assigning {name} does not affect training: {self._SETTINGS.FOREIGN_NAMES[name]}", stacklevel=2
            )
        super().__setattr__(name, value)

    def _assigned_setting(self, name: str, value: Any) -> object:
        if name not in self._SETTINGS.FIXED:
            return self._change_setting(name, value)
        if not np.array_equal(value, current := self._first_settings[name]):
            algorithm = self._ALGORITHM
            raise AttributeError(f"{algorithm}.{name} cannot be changed; make a new {algorithm}(..., {name}={value!r})")
        return current
