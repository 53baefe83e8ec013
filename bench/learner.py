"""Measures the compiled PPO: updates against PyTorch and the peak FMA rate, sweeps, and whole runs against rejax."""

import dataclasses
import functools
import runpy
from collections.abc import Callable

import numpy as np

import widestep
from bench.peers import Contender, peak, race_of
from bench.results import Results
from bench.training import EXAMPLES
from widestep._base.threads import choose_threads

TASK, INPUTS, ACTIONS = "HalfCheetah-v5", 17, 6
ENVS, STEPS, EPOCHS = 256, 32, 10
NETWORKS = {"hidden": (64, 64), "activation": "tanh"}
TIMES_PYTORCH = {64: 20, 4096: 4}  # These are the target speed-ups, by minibatch size.

# These are rejax's defaults for a rollout and its minibatches.
RUN = {"num_envs": 64, "n_steps": 64, "batch_size": 256, "n_epochs": 5, "learning_rate": 3e-4, "ent_coef": 0.01}
RUN_STEPS = 131_072

# These are the settings of RLtools' benchmark of PPO on Pendulum (Eschmann et al., 2024).
SMALL_RUN = {"num_envs": 4, "n_steps": 1024, "batch_size": 256, "n_epochs": 2, "hidden": (64, 64), "activation": "relu"}
SMALL_RUN_ROLLOUTS = 74
SMALL_RUN_SHARE = 0.63  # This is 1.3 times the share that commit 1af603a, which is level with RLtools, has on a Zen 3.


def training_multiply_adds(inputs: int, width: int, actions: int) -> int:
    """Return the cost of training on one sample, which is that of three forward passes of the actor and the critic."""
    return 3 * (2 * (inputs * width + width * width) + width * (actions + 1))


def our_update(batch_size: int, threads: int, networks: dict = NETWORKS) -> Contender:
    """Return a function that runs our `update`, and the number of samples that it trains on.

    The time includes the critic's values, the advantages and the shuffling, as well as the minibatches.
    """
    # The learning rate is tiny, so that the one rollout stays on-policy however often it is reused.
    settings = {"batch_size": batch_size, "n_epochs": EPOCHS, "learning_rate": 1e-7}
    agent = widestep.PPO(TASK, seed=0, num_threads=threads, normalize=False, **networks, **settings)
    rollout = widestep.Collector(widestep.make_vec(TASK, ENVS), agent.policy(False), seed=0).collect(STEPS)
    return functools.partial(agent.update, rollout), EPOCHS * int(rollout.valid.sum())


def torch_epoch(batch_size: int) -> Contender:
    """Return a function that runs one epoch of minibatches in lean PyTorch, and the number of samples in it."""
    import torch
    from torch.nn import Linear, Parameter, Sequential, Tanh

    torch.set_num_threads(1)
    torch.manual_seed(0)
    actor, critic = (
        Sequential(Linear(INPUTS, 64), Tanh(), Linear(64, 64), Tanh(), Linear(64, n)) for n in (ACTIONS, 1)
    )
    log_std = Parameter(torch.zeros(ACTIONS))
    parameters = [*actor.parameters(), *critic.parameters(), log_std]
    optimizer, count = torch.optim.Adam(parameters, 1e-7, eps=1e-5), ENVS * STEPS
    observations, (advantages, returns) = torch.randn(count, INPUTS), torch.randn(2, count)

    def distribution(rows):
        return torch.distributions.Normal(actor(observations[rows]), log_std.exp(), validate_args=False)

    actions = distribution(slice(None)).sample()
    log_probs = distribution(slice(None)).log_prob(actions).sum(1).detach()

    def epoch():
        for rows in torch.randperm(count).split(batch_size):
            normalized = (advantages[rows] - advantages[rows].mean()) / (advantages[rows].std() + 1e-8)
            ratio = (distribution(rows).log_prob(actions[rows]).sum(1) - log_probs[rows]).exp()
            policy_loss = -torch.min(normalized * ratio, normalized * ratio.clamp(0.8, 1.2)).mean()
            value_loss = torch.nn.functional.mse_loss(critic(observations[rows])[:, 0], returns[rows])
            optimizer.zero_grad()
            (policy_loss + 0.5 * value_loss).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 0.5)
            optimizer.step()

    return epoch, count


def updates(results: Results) -> None:
    """Compare our PPO update with PyTorch's and with the peak rate of multiply-adds, at several minibatch sizes."""
    for size in (64, 256, 1024, 4096):
        entries = {"widestep": our_update(size, 1), **peak(results, training_multiply_adds(INPUTS, 64, ACTIONS))}
        if choose_threads(2) == 2:
            entries["two threads"] = our_update(size, 2)
        if results.has("PyTorch's update", "torch"):
            entries["PyTorch"] = torch_epoch(size)
        race, name = race_of(results, f"update/{size}", entries, seconds_each=1.5), f"update at minibatch {size}"
        if "peak FMA" in entries and size >= 256:
            share = race.ratio("widestep", "peak FMA")
            results.target(f"{name}, share of the peak FMA rate", share, at_least=0.55)
            results.target(f"goal: {name}, share of the peak FMA rate", share, at_least=0.75)
        if "PyTorch" in entries and size in TIMES_PYTORCH:
            results.target(f"{name}, times PyTorch", race.ratio("widestep", "PyTorch"), at_least=TIMES_PYTORCH[size])
        if "two threads" in entries and size == 1024:
            results.target(f"{name}, two threads over one", race.ratio("two threads", "widestep"), at_least=1.5)


def wide_updates(results: Results) -> None:
    """Compare the update of 256x256 ReLU networks with the peak rate of multiply-adds."""
    if not (entries := peak(results, training_multiply_adds(INPUTS, 256, ACTIONS))):
        return
    for size, least in ((256, 0.6), (4096, 0.7)):
        entries["widestep"] = our_update(size, 1, {"hidden": (256, 256), "activation": "relu"})
        share = race_of(results, f"wide update/{size}", entries, rounds=5).ratio("widestep", "peak FMA")
        for prefix, minimum in (("", least), ("goal: ", 0.8)):
            name = f"{prefix}256x256 update at minibatch {size}, share of the peak FMA rate"
            results.target(name, share, at_least=minimum)


def small_run(results: Results) -> None:
    """Compare a whole run on only four Pendulums, in which steps cannot fill the lanes, with the peak."""
    if not (entries := peak(results, SMALL_RUN["n_epochs"] * training_multiply_adds(3, 64, 1))):
        return
    steps = max(round(SMALL_RUN_ROLLOUTS * results.effort), 1) * SMALL_RUN["num_envs"] * SMALL_RUN["n_steps"]
    entries["widestep"] = lambda: widestep.PPO("Pendulum-v1", seed=0, num_threads=1, **SMALL_RUN).learn(steps), steps
    share = race_of(results, "a small PPO run", entries, rounds=7).ratio("widestep", "peak FMA")
    results.target("a whole PPO run on 4 Pendulums, share of the peak FMA rate", share, at_least=SMALL_RUN_SHARE)


def changed_algorithm(results: Results) -> None:
    """Compare examples/ppo.py, which has an auxiliary loss and its losses in PyTorch, with the built-in PPO."""
    if not results.has("PPO with an auxiliary loss", "torch"):
        return
    import torch

    torch.set_num_threads(1)
    example = runpy.run_path(str(EXAMPLES / "ppo.py"))
    own = dataclasses.replace(example["SETTINGS"][TASK], batch_size=1024)
    same = {"num_envs": own.envs, "n_steps": own.steps, "n_epochs": own.epochs, "batch_size": own.batch_size}
    same |= {"hidden": own.hidden, "activation": "tanh", "log_std_init": own.log_std, "anneal": False}
    agent, steps = widestep.PPO(TASK, seed=0, num_threads=1, **same), own.envs * own.steps
    calls = {"built in": lambda: agent.learn(steps), "example": example["rollouts"](TASK, own, 0, 1).__next__}
    race = results.race("PPO with an auxiliary loss", calls, steps, seconds_each=2)
    results.target("examples/ppo.py, over the built-in PPO's time", race.ratio("built in", "example"), at_most=2)


def sweeps(results: Results) -> None:
    """Measure how much faster a sweep is on two cores than on one."""
    if choose_threads(2) < 2:
        return results.skip("a sweep on two cores", "there is only one")
    steps, seeds = max(int(RUN_STEPS * results.effort), 1), range(8)
    calls = {
        who: functools.partial(
            widestep.sweep, "CartPole-v1", steps, seeds=seeds, num_threads=threads, **NETWORKS, **RUN
        )
        for who, threads in (("one core", 1), ("two cores", 2))
    }
    race = results.race("sweep of PPO", calls, steps * len(seeds), rounds=5)
    results.target("a sweep, two cores over one", race.ratio("two cores", "one core"), at_least=1.8)


def rejax_runs(steps: int, seeds: int) -> Callable[[], object]:
    """Return a compiled function that trains rejax's PPO for each seed. Like a sweep, it evaluates once, at the end."""
    import gymnax
    import jax
    import rejax
    from gymnax.wrappers.compat import LegacyStepAPIWrapper

    class OldSteps(LegacyStepAPIWrapper):
        def __deepcopy__(self, memo):  # rejax deep-copies its settings, which would break the wrapper.
            return self

    env, params = gymnax.make("CartPole-v1")
    algorithm = rejax.PPO.create(
        env=OldSteps(env),
        env_params=params,
        agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
        total_timesteps=steps,
        eval_freq=steps,
        skip_initial_evaluation=True,
        num_envs=RUN["num_envs"],
        num_steps=RUN["n_steps"],
        num_minibatches=RUN["num_envs"] * RUN["n_steps"] // RUN["batch_size"],
        num_epochs=RUN["n_epochs"],
        learning_rate=RUN["learning_rate"],
        ent_coef=RUN["ent_coef"],
        max_grad_norm=0.5,
    )

    def final_return(key):
        return algorithm.train(key)[1][1].mean()

    keys = jax.random.split(jax.random.PRNGKey(0), seeds)
    train, keys = (final_return, keys[0]) if seeds == 1 else (jax.vmap(final_return), keys)
    compiled = jax.jit(train).lower(keys).compile()
    return lambda: np.asarray(compiled(keys))


def our_runs(steps: int, seeds: int) -> Callable[[], object]:
    """Return a function that trains our PPO for each seed with rejax's settings, and returns the final scores."""
    same = {"gamma": 0.99, "gae_lambda": 0.95, "anneal": False, "normalize": False, **NETWORKS, **RUN}
    same["evaluate_every"] = 2**62  # A sweep would otherwise evaluate ten times in each run, which rejax does not.
    return lambda: [run["return"] for run in widestep.sweep("CartPole-v1", steps, seeds=range(seeds), **same).runs]


def against_rejax(results: Results) -> None:
    """Compare whole CartPole training runs with rejax's, leaving out the time that JAX takes to compile."""
    if not results.has("rejax", "rejax"):
        return
    rollout = RUN["num_envs"] * RUN["n_steps"]
    steps = max(round(RUN_STEPS * results.effort / rollout), 1) * rollout
    for seeds in (1, 32):
        calls = {"widestep": our_runs(steps, seeds), "rejax": rejax_runs(steps, seeds)}
        for who, call in calls.items():
            results.metrics[f"{who}'s mean CartPole return, {seeds} seeds"] = float(np.mean(call()))
        race = results.race(f"CartPole runs/{seeds}", calls, steps * seeds, rounds=5 if seeds == 1 else 2)
        for prefix, minimum in (("", 2), ("goal: ", 4)):
            name = f"{prefix}whole CartPole runs of {seeds} seeds, times rejax"
            results.target(name, race.ratio("widestep", "rejax"), at_least=minimum)
