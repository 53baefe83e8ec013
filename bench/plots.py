"""Draws a plot of the env steps a second for each family of tasks."""

from pathlib import Path

from matplotlib import colormaps
from matplotlib.figure import Figure

from bench.peers import ASYNC, ENVPOOL, FLOOR, GYMNAX, GYMNAX_SCAN, MUJOCO, NUMPY, SYNC
from bench.report import abbreviated, step_rates

FAMILIES = "planar", "spatial", "box2d"
PEERS = NUMPY, SYNC, ASYNC, MUJOCO, ENVPOOL, GYMNAX, GYMNAX_SCAN
PEER_COLOURS = dict(zip(PEERS, colormaps["Dark2"].colors, strict=False))


def save_plots(run: dict, folder: Path) -> None:
    """Save a plot for each family that the run has measured."""
    backends = run["machine"]["backends"]
    if tasks := step_rates(run):
        _against_batch_size(tasks, backends).savefig(folder / "speed-classic.png", dpi=90)
    # The races against Gymnasium's vector env are named "<family>/<task>".
    races = {name.partition("/"): rates for name, rates in run["races"].items() if SYNC in rates}
    for family in FAMILIES:
        if tasks := {task: rates for (prefix, _, task), rates in races.items() if prefix == family}:
            _beside_peers(tasks, backends).savefig(folder / f"speed-{family}.png", dpi=90)


def _beside_peers(tasks: dict, backends: list[str]) -> Figure:
    """Plot a row for each task, with a dot for each contender."""
    figure = Figure(figsize=(10, 1.2 + 0.45 * len(tasks)), layout="constrained")
    panel = figure.subplots()
    own = {who: colormaps["Blues"](1 - 0.3 * index) for index, who in enumerate(backends)} | {"exact": "grey"}
    for who, colour in (own | PEER_COLOURS).items():
        rates = {row: each[who]["median"] for row, each in enumerate(tasks.values()) if who in each}
        if rates:
            label, marker = (f"widestep {who}", "o") if who in own else (who, "D")
            panel.semilogx(list(rates.values()), list(rates), marker, color=colour, label=label, markersize=7)
    for row, each in enumerate(tasks.values()):
        rate = each[backends[0]]["median"]
        panel.annotate(abbreviated(rate), (rate, row), (8, 0), textcoords="offset points", va="center")
    panel.set_yticks(range(len(tasks)), list(tasks))
    panel.set(xlabel="env steps a second, on one thread", ylim=(len(tasks) - 0.5, -0.5), xmargin=0.15)
    panel.grid(alpha=0.25)
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _against_batch_size(tasks: dict, backends: list[str]) -> Figure:
    """Plot env steps a second against the number of envs, with a panel for each task."""
    figure = Figure(figsize=(11, 6.5), layout="constrained")
    panels = figure.subplots(2, (len(tasks) + 2) // 2, sharey=True).ravel()
    names = list(dict.fromkeys(who for contenders in tasks.values() for who in contenders))
    own = [who for who in names if who.startswith(tuple(backends))]
    styles = {who: {"color": colour, "linewidth": 1.2} for who, colour in PEER_COLOURS.items()}
    styles |= {who: {"color": colormaps["Blues"](0.8 - 0.2 * index), "linewidth": 2} for index, who in enumerate(own)}
    styles[own[-1]] = {"color": "navy", "linewidth": 2, "linestyle": "--"}
    styles[FLOOR] = {"color": "grey", "linestyle": ":"}
    lines = {}
    for panel, (task, contenders) in zip(panels, tasks.items(), strict=False):
        for who, rates in contenders.items():
            label = f"widestep {who}" if who in own else who
            (lines[label],) = panel.loglog(
                list(rates), [rate["median"] for rate in rates.values()], marker=".", **styles[who]
            )
        panel.set(
            title=task, xlabel="envs", ylabel="env steps a second" if panel.get_subplotspec().is_first_col() else ""
        )
        panel.grid(alpha=0.25)
    for panel in panels[len(tasks) :]:
        panel.axis("off")
    panels[-1].legend(lines.values(), lines.keys(), loc="center", frameon=False)
    return figure
