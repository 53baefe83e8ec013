"""Measures widestep against other libraries, and reports whether each performance target is met."""

import argparse
import json
import sys
from pathlib import Path

from bench import (
    box2d,
    cluster,
    features,
    growth,
    interfaces,
    learner,
    learner_targets,
    memory,
    off_policy,
    own_tasks,
    planar,
    report,
    robots,
    spatial,
    stepping,
    training,
    wrappers,
)
from bench.results import Results

# The sections run in this order. Those that leave threads or processes behind come last, so as not to slow the others.
SECTIONS = {
    "yardstick": stepping.against_numpy_cartpole,
    "scaling": stepping.scaling,
    "options": stepping.options,
    "planar": planar.planar,
    "spatial": spatial.spatial,
    "box2d": box2d.box2d,
    "robot": robots.robot,
    "cores": robots.many_cores,
    "interfaces": interfaces.interfaces,
    "memory": memory.memory,
    "growth": growth.growth,
    "box": features.boxes,
    "drawing": features.drawing,
    "simulate": features.simulation,
    "user": own_tasks.own_tasks,
    "collect": training.collection,
    "wrappers": wrappers.wrappers,
    "solve": training.time_to_solve,
    "sb3": training.sb3_adapter,
    "update": learner.updates,
    "wide-update": learner.wide_updates,
    "small-run": learner.small_run,
    "auxiliary": learner.changed_algorithm,
    "sac": off_policy.sac,
    "study": learner.sweeps,
    "target": learner_targets.time_to_target,
    "target-3d": learner_targets.time_to_3d_target,
    "target-box2d": box2d.time_to_target,
    "target-robot": robots.robot_training,
    "target-terrain": robots.terrain_training,
    "sweep": stepping.sweep,
    "rejax": learner.against_rejax,
    "ray": cluster.cluster,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, help="the sections to run")
    parser.add_argument("--out", type=Path, default=Path("bench/out"), help="the folder for the JSON, tables and plots")
    parser.add_argument("--compare", type=Path, metavar="OLD.json", help="exit with 1 if anything has regressed")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the time given to each measurement")
    arguments = parser.parse_args()
    try:
        old = arguments.compare and json.loads(arguments.compare.read_text())
        arguments.out.mkdir(parents=True, exist_ok=True)
    except (OSError, ValueError) as error:
        parser.error(str(error))

    results, machine = Results(arguments.effort), report.machine()
    draws = results.has("the plots", "matplotlib")
    for name in (name for name in SECTIONS if name in arguments.only):
        print(f"measuring {name}", file=sys.stderr)
        SECTIONS[name](results)
        run = {"machine": machine, **results.as_json()}  # It is saved after each section, so that a stop loses little.
        (arguments.out / "results.json").write_text(json.dumps(run, indent=1))
        (arguments.out / "results.md").write_text(report.as_markdown(run))
    if draws:
        from bench.plots import save_plots

        save_plots(run, arguments.out)
    print(report.as_markdown(run))
    if not old:
        return 0
    regressions = report.regressions(old, run)
    print("\n".join(["Regressions:", *regressions]) if regressions else "No regressions.")
    return bool(regressions)


if __name__ == "__main__":
    sys.exit(main())
