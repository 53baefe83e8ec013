"""Collects the results of a run of the suite: timings with their spread, other metrics, and targets.

Timings come from races. In a race, several functions (the contenders) take turns over many rounds, so that a change in
the machine's speed affects them all alike. `--compare` matches races and targets by name, so keep their names stable.
"""

import importlib.util
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from widestep._cli.timing import time_interleaved

ROUNDS = 15


@dataclass
class Results:
    """The results so far, which each section of the suite adds to."""

    effort: float = 1.0  # This scales the time given to each race.
    races: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    targets: list[dict] = field(default_factory=list)
    metrics: dict[str, float] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def race(
        self,
        name: str,
        contenders: Mapping[str, Callable[[], object]],
        work: float | Mapping[str, float] = 1,
        seconds_each: float = 0.6,
        rounds: int = ROUNDS,
    ) -> "Race":
        """Time the contenders in turns, and record their rates under `name`.

        `work` is the number of units, such as env steps, that one call does: one number, or one for each contender.
        """
        times = time_interleaved(contenders, self.effort * seconds_each * len(contenders), rounds)
        works = work if isinstance(work, Mapping) else dict.fromkeys(contenders, work)
        return self.record(name, {who: [works[who] / each for each in seconds] for who, seconds in times.items()})

    def record(self, name: str, rates: dict[str, list[float]]) -> "Race":
        """Record the quartiles of each contender's rates, given its rate in each round."""
        self.races[name] = {
            who: dict(zip(("low", "median", "high"), statistics.quantiles(each, method="inclusive"), strict=True))
            for who, each in rates.items()
        }
        return Race(rates)

    def target(self, name: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
        """Record a measured value, and whether it lies within its bounds."""
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        self.targets.append({"name": name, "value": value, "least": at_least, "most": at_most, "met": bool(met)})

    def has(self, what: str, *modules: str) -> bool:
        """Return True if the modules are installed. Otherwise, record that `what` was skipped."""
        missing = [module for module in modules if importlib.util.find_spec(module) is None]
        if missing:
            self.skip(what, f"{', '.join(missing)} is not installed")
        return not missing

    def skip(self, what: str, why: str) -> None:
        if f"{what}: {why}" not in self.skipped:
            self.skipped.append(f"{what}: {why}")

    def as_json(self) -> dict:
        """Return the entries of results.json."""
        return {
            "effort": self.effort,
            "races": self.races,
            "targets": self.targets,
            "figures": self.metrics,
            "skipped": self.skipped,
        }


@dataclass
class Race:
    """The rates of one race: each contender's units a second in each round."""

    rates: dict[str, list[float]]

    def rate(self, who: str) -> float:
        """Return the contender's median rate."""
        return statistics.median(self.rates[who])

    def ratio(self, who: str, to: str) -> float:
        """Return how many times as fast `who` is as `to`, as the median of the ratios within each round."""
        return statistics.median(one / other for one, other in zip(self.rates[who], self.rates[to], strict=True))
