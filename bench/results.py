"""What a run of the suite has found: timings with their spread, other figures, and targets."""

import importlib.util
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from widestep._cli.racing import race

ROUNDS = 15


@dataclass
class Results:
    effort: float = 1.0  # scales the time given to each race
    races: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    targets: list[dict] = field(default_factory=list)
    figures: dict[str, float] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)

    def race(
        self,
        name: str,
        contenders: Mapping[str, Callable[[], object]],
        work: float | Mapping[str, float] = 1,
        seconds_each: float = 0.6,
        rounds: int = ROUNDS,
    ) -> "Race":
        """Time the contenders in turns. `work` is the units that one call does, for all or for each."""
        times = race(contenders, self.effort * seconds_each * len(contenders), rounds)
        works = work if isinstance(work, Mapping) else dict.fromkeys(contenders, work)
        return self.record(name, {who: [works[who] / each for each in seconds] for who, seconds in times.items()})

    def record(self, name: str, rates: dict[str, list[float]]) -> "Race":
        self.races[name] = {
            who: dict(zip(("low", "median", "high"), statistics.quantiles(each, method="inclusive"), strict=True))
            for who, each in rates.items()
        }
        return Race(rates)

    def target(self, name: str, value: float, *, least: float | None = None, most: float | None = None) -> None:
        met = (least is None or value >= least) and (most is None or value <= most)
        self.targets.append({"name": name, "value": value, "least": least, "most": most, "met": bool(met)})

    def has(self, what: str, *modules: str) -> bool:
        """Whether the modules are installed. If not, `what` is noted as skipped."""
        missing = [module for module in modules if importlib.util.find_spec(module) is None]
        if missing:
            self.skip(what, f"{', '.join(missing)} is not installed")
        return not missing

    def skip(self, what: str, why: str) -> None:
        if f"{what}: {why}" not in self.skipped:
            self.skipped.append(f"{what}: {why}")


@dataclass
class Race:
    rates: dict[str, list[float]]

    def rate(self, who: str) -> float:
        return statistics.median(self.rates[who])

    def ratio(self, who: str, to: str) -> float:
        """The median of the rounds' ratios, which a change in the machine's speed hardly moves."""
        return statistics.median(one / other for one, other in zip(self.rates[who], self.rates[to], strict=True))
