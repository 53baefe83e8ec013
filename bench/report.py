"""Turns a run's JSON into tables, and a comparison with an earlier run."""

import importlib.metadata
import os
import platform
from pathlib import Path

import widestep
from widestep._base.tables import markdown_table

PACKAGES = (
    *("widestep", "numpy", "gymnasium", "mujoco", "envpool", "gymnax", "rejax", "jax"),
    *("torch", "stable-baselines3", "numba", "ray"),
)
# A speed has regressed if it falls below this share of its old value, and a cost if it rises in the same proportion.
TOLERANCE = 0.9


def machine() -> dict:
    """Describe the CPU, the system and the versions of the packages that are measured."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    cpu = facts.get("model name", platform.processor())
    if "cpu family" in facts:
        cpu += f" (family {facts['cpu family']}, model {facts['model']}, {float(facts['cpu MHz']):.0f} MHz)"
    installed = {each.name.lower().replace("_", "-"): each.version for each in importlib.metadata.distributions()}
    return {
        "cpu": cpu,
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "backends": list(widestep.available_backends()),
        "versions": {"python": platform.python_version()}
        | {name: installed[name] for name in PACKAGES if name in installed},
    }


def abbreviated(value: float) -> str:
    """Return the value to three significant digits, with the suffix k, M or G if it is large."""
    for unit, size in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= 0.9995 * size:
            return f"{value / size:.3g}{unit}"
    return f"{value:.3g}"


def with_spread(rate: dict[str, float]) -> str:
    """Return the median rate, with half of its interquartile range as a percentage."""
    return f"{abbreviated(rate['median'])} ±{(rate['high'] - rate['low']) / rate['median'] / 2:.0%}"


def step_rates(run: dict) -> dict[str, dict[str, dict[int, dict[str, float]]]]:
    """Return the rates of the races named "step/<task>/<size>", by task, contender and number of envs."""
    found: dict = {}
    for name, rates in run["races"].items():
        if name.startswith("step/"):
            _, task, size = name.split("/")
            for who, rate in rates.items():
                found.setdefault(task, {}).setdefault(who, {})[int(size)] = rate
    return found


def as_markdown(run: dict) -> str:
    """Return the whole run as a Markdown page of tables."""
    about = run["machine"]
    versions = ", ".join(f"{name} {version}" for name, version in about["versions"].items())
    parts = [f"{about['cpu']}, {about['cores']} cores, {about['system']}. {versions}.\n"]
    for task, contenders in step_rates(run).items():
        sizes = sorted({size for rates in contenders.values() for size in rates})
        rows = [
            [who, *(with_spread(rates[size]) if size in rates else "" for size in sizes)]
            for who, rates in contenders.items()
        ]
        parts.append(markdown_table([f"{task}, env steps a second", *(f"{size:,}" for size in sizes)], rows))
    others = [
        [name, "; ".join(f"{who} {with_spread(rate)}" for who, rate in rates.items())]
        for name, rates in run["races"].items()
        if not name.startswith("step/")
    ]
    parts.append(markdown_table(["Race", "Rates a second"], others))
    parts.append(
        markdown_table(["Metric", "Value"], [[name, abbreviated(value)] for name, value in run["figures"].items()])
    )
    rows = [
        [
            target["name"],
            abbreviated(target["value"]),
            f"≤ {target['most']}" if target["least"] is None else f"≥ {target['least']}",
            "met" if target["met"] else "MISSED",
        ]
        for target in run["targets"]
    ]
    parts.append(markdown_table(["Target", "Measured", "Wanted", "Result"], rows))
    return "\n".join([*parts, *(f"Skipped {what}." for what in run["skipped"])])


def regressions(old: dict, new: dict) -> list[str]:
    """Return a line for each target or rate that is clearly worse in the new run than in the old one.

    Most targets are ratios within a run, so they can be compared directly. A rate depends on the machine's load, so it
    counts only if it fell both outright and relative to the other contenders of its race.
    """
    found = []
    earlier = {target["name"]: target["value"] for target in old["targets"]}
    for target in new["targets"]:
        before, now = earlier.get(target["name"], target["value"]), target["value"]
        if now < TOLERANCE * before if target["most"] is None else TOLERANCE * now > before:
            found.append(f"{target['name']}: {abbreviated(before)} before, {abbreviated(now)} now")
    for name in sorted(old["races"].keys() & new["races"].keys()):
        before, now = old["races"][name], new["races"][name]
        shared = sorted(before.keys() & now.keys())
        changes = sorted(now[who]["median"] / before[who]["median"] for who in shared)
        for who in shared:
            if now[who]["high"] < TOLERANCE * before[who]["low"] * min(1, changes[len(changes) // 2]):
                found.append(f"{name}, {who}: {with_spread(before[who])} before, {with_spread(now[who])} now")
    return found
