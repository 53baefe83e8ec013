"""Wraps the algorithm of a sweep, which is one of our agents' classes or any callable that makes an agent."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from widestep._base.errors import closest_name
from widestep._curriculum.curriculum import Curriculum
from widestep._learn.agent import Agent, settings_class
from widestep._learn.algorithms.off_policy import DQN, SAC, TD3
from widestep._learn.algorithms.ppo import PPO
from widestep._learn.settings import COUNT, AgentSettings
from widestep._learn.sweeps.callables import Keywords, keywords_of, short_name

AGENTS: dict[str, type[Agent]] = {"ppo": PPO, "sac": SAC, "td3": TD3, "dqn": DQN}
_GIVEN_BY_THE_SWEEP = ("seed", "curriculum", "num_threads")

# This makes an agent, given envs, `seed=` and settings as keywords.
AgentMaker = Callable[..., Any]


class Algorithm:
    """A callable that makes agents, and what is known of its settings.

    Attributes:
        make: The callable. Of a `functools.partial` that binds only keywords, this is the function inside.
        defaults: The keywords that such a partial binds. A run's own settings replace them.
        name: Its name in messages and plots.
        settings_class: The class of its settings, or None unless it is one of our agents' classes or a subclass.
        setting_names: The names that are known to be its settings. "num_envs" is always among them.
        takes_any_name: Whether it takes `**settings` of which nothing is known.
    """

    def __init__(self, make: AgentMaker) -> None:
        if not callable(make):
            raise TypeError(f"algorithm must be a class or a function, such as widestep.SAC, not {make!r}")
        self.defaults: dict[str, Any] = {}
        while isinstance(make, functools.partial) and not make.args:
            self.defaults = make.keywords | self.defaults
            make = make.func
        for name, argument in (("seed", "seeds"), ("curriculum", "curriculum")):
            if name in self.defaults:
                raise TypeError(f"the algorithm binds {name}, but each run needs its own: pass {argument} to sweep")
        self.make, self.name, self.settings_class = make, short_name(make), settings_class(make)
        self._keywords = _keywords_of_algorithm(make)
        own = (name for name in self._keywords.named if name not in _GIVEN_BY_THE_SWEEP)
        self.setting_names = tuple(dict.fromkeys(("num_envs", *own)))
        self.takes_any_name = self._keywords.takes_any

    @property
    def suits_threads(self) -> bool:
        """Whether runs may train side by side by default, as our agents can unless a subclass drops the callback.

        A user's algorithm may draw from a global random generator, and Ctrl-C could not stop it on another thread.
        """
        make = self.make
        return isinstance(make, type) and issubclass(make, Agent) and keywords_of(make.learn).takes("callback")

    def checks(self, name: str) -> bool:
        """Return True if the values that this setting can have are known."""
        return name == "num_envs" or (name in self.setting_names and name in _names_in(self.settings_class))

    def checked_value(self, name: str, value: object) -> Any:
        """Return a setting's value in its standard form. Without a known check, it is returned as it is."""
        if not self.checks(name):
            return value
        return self.settings_class.checked_value(name, value) if self.settings_class else COUNT(value, name)

    def num_envs(self, settings: Mapping[str, Any], task: Callable[[], tuple[str | None, gymnasium.Space]]) -> int:
        """Return the number of envs for these settings. `task` gives the id and the action space, if they matter."""
        settings = {name: value for name, value in (self.defaults | dict(settings)).items() if value is not None}
        known = {name: self.checked_value(name, value) for name, value in settings.items() if self.checks(name)}
        if "num_envs" in known or self.settings_class is None:
            return int(known.get("num_envs", AgentSettings.num_envs))
        return self.settings_class.for_task(*task(), known).num_envs

    def make_agent(
        self,
        envs: gymnasium.vector.VectorEnv,
        seed: int,
        settings: Mapping[str, Any],
        curriculum: Curriculum | None,
        num_threads: int | None,
    ) -> Any:
        """Return an untrained agent, or raise TypeError if the algorithm makes anything else."""
        keywords = self.defaults | dict(settings)
        keywords.pop("num_envs", None)
        if "num_envs" in self._keywords.named:
            keywords["num_envs"] = envs.num_envs
        if "num_threads" in self._keywords.named:
            keywords.setdefault("num_threads", num_threads)
        if curriculum is not None:
            if not self._keywords.takes("curriculum"):
                raise TypeError(f"{self.name} has no keyword 'curriculum', so it cannot follow one")
            keywords["curriculum"] = curriculum
        agent = self.make(envs, seed=seed, **keywords)
        for member in ("learn", "policy"):
            if not hasattr(agent, member):
                raise TypeError(f"{self.name} returned a {type(agent).__name__}, which has no {member!r}")
        return agent

    def advice_for(self, name: str) -> str | None:
        """Return advice for someone who tried a name that is no setting of this algorithm, if there is any."""
        if self.settings_class and name in self.settings_class.FOREIGN_NAMES:
            return self.settings_class.FOREIGN_NAMES[name]
        owners = [agent.__name__ for agent in AGENTS.values() if name in _names_in(settings_class(agent))]
        if owners and self.make in AGENTS.values():
            listed = " and ".join(filter(None, (", ".join(owners[:-1]), owners[-1])))
            return f"it is a setting of {listed}, but the algorithm is {self.name}"
        near = closest_name(name, self.setting_names)
        return near and f"did you mean {near!r}?"


def _names_in(settings: type[AgentSettings] | None) -> tuple[str, ...]:
    return settings.names() if settings else ()


def _keywords_of_algorithm(make: AgentMaker) -> Keywords:
    """Return the callable's keywords. A subclass of an agent is taken to pass its `**settings` on to its base."""
    if not (isinstance(make, type) and issubclass(make, Agent)):
        return keywords_of(make)
    named: tuple[str, ...] = ()
    for base in make.__mro__[: make.__mro__.index(Agent) + 1]:
        if constructor := vars(base).get("__init__"):
            keywords = keywords_of(constructor, skipped=2)
            named += keywords.named
            if not keywords.takes_any:
                return Keywords(named, False)
    return Keywords(named + _names_in(settings_class(make)), False)
