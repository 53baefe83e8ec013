"""The peers that widestep is compared with: other libraries' envs, and the machine's own limits from limits.c."""

import ctypes
import functools
import itertools
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np

import widestep
from bench.results import Race, Results
from widestep._cli.timing import make_step_function

# A contender is a function to time, and the units of work, such as env steps, that one call does.
Contender = tuple[Callable[[], object], int]

NUMPY, SYNC = "Gymnasium NumPy", "Gymnasium sync"
ASYNC, ENVPOOL, MUJOCO = "Gymnasium async", "EnvPool", "mujoco.rollout"
GYMNAX, GYMNAX_SCAN = "gymnax per call", "gymnax in a scan"
FLOOR = "floor"
# With more envs than these, the peers take too long to make, or need too many processes.
MAX_SYNC, MAX_ASYNC, MAX_ENVPOOL = 4096, 16, 4096


def our_stepper(task: str, num_envs: int, **keywords: object) -> Callable[[], object]:
    """Return a function that steps new widestep envs once, on one thread unless the keywords say otherwise."""
    return make_step_function(widestep.make_vec(task, num_envs, **{"num_threads": 1, **keywords}))


def on_one_thread(
    results: Results, task: str, stack: ExitStack, *, envs: int, exact_envs: int, peer_envs: int, warm_up: int
) -> dict[str, Contender]:
    """Return each backend, exact mode, `SyncVectorEnv` and EnvPool, after `warm_up` steps of random actions."""
    contenders = {name: (our_stepper(task, envs, backend=name), envs) for name in widestep.available_backends()}
    contenders["exact"] = our_stepper(task, exact_envs, exact=True), exact_envs
    contenders[SYNC] = make_step_function(gymnasium.make_vec(task, peer_envs, "sync")), peer_envs
    if results.has(ENVPOOL, "envpool"):
        contenders[ENVPOOL] = envpool_envs(task, peer_envs, stack, num_threads=1)
    for call, _ in contenders.values():
        for _ in range(warm_up):
            call()
    return contenders


def peers(results: Results, task: str, num_envs: int, stack: ExitStack) -> dict[str, Contender]:
    """Return every peer that can run this task at this size, by name. `stack` closes their envs afterwards."""

    def gymnasium_envs(mode: str, **keywords: object) -> Contender:
        envs = gymnasium.make_vec(task, num_envs, vectorization_mode=mode, **keywords)
        stack.callback(envs.close)
        return make_step_function(envs), num_envs

    found = {}
    if gymnasium.spec(task).vector_entry_point:
        found[NUMPY] = gymnasium_envs("vector_entry_point")
    if num_envs <= MAX_SYNC:
        found[SYNC] = gymnasium_envs("sync")
    if num_envs <= MAX_ASYNC:  # Use a fork server, since a plain fork is unsafe once JAX has threads.
        found[ASYNC] = gymnasium_envs("async", vector_kwargs={"context": "forkserver"})
    if num_envs <= MAX_ENVPOOL and results.has(ENVPOOL, "envpool"):
        found[ENVPOOL] = envpool_envs(task, num_envs, stack)
    if results.has("gymnax", "gymnax"):
        found |= _gymnax(task, num_envs)
    if library := native_library(results):
        found[FLOOR] = _floor(library, task, num_envs)
    return found


def _actions(task: str, num_envs: int, count: int) -> np.ndarray:
    """Return `count` batches of random actions."""
    space = widestep.make_vec(task, num_envs).action_space
    space.seed(0)
    return np.stack([space.sample() for _ in range(count)])


def envpool_envs(task: str, num_envs: int, stack: ExitStack, **keywords: object) -> Contender:
    import envpool

    envs = envpool.make_gymnasium(task, num_envs=num_envs, **keywords)
    stack.callback(envs.close)
    envs.reset()
    actions = _actions(task, num_envs, 16)
    actions = actions.astype(np.int32) if actions.dtype == np.int64 else actions
    return map(envs.step, itertools.cycle(actions)).__next__, num_envs


def _gymnax(task: str, num_envs: int) -> dict[str, Contender]:
    """Return gymnax as two contenders: with one jitted call for each step, and with many steps in one `scan`."""
    import gymnax
    import jax

    env, params = gymnax.make(task)
    steps = min(256, max(2, 2**19 // num_envs))
    actions = jax.numpy.asarray(_actions(task, num_envs, steps))
    key = jax.random.key(0)
    _, state = jax.jit(jax.vmap(lambda key: env.reset(key, params)))(jax.random.split(key, num_envs))

    def step(carry, action):
        key, now = jax.random.split(carry[0])
        observations, state, *rest = jax.vmap(lambda *each: env.step(*each, params))(
            jax.random.split(now, num_envs), carry[1], action
        )
        return (key, state), (observations, *rest[:-1])

    def contender(function, inputs):
        carry = key, state

        def call():
            nonlocal carry
            carry, _ = jax.block_until_ready(function(carry, next(inputs)))

        # Warm up twice, because the first step changes the state's dtypes, which makes JAX compile again.
        call()
        call()
        return call

    return {
        GYMNAX: (contender(jax.jit(step), itertools.cycle(list(actions[:16]))), num_envs),
        GYMNAX_SCAN: (
            contender(jax.jit(functools.partial(jax.lax.scan, step)), itertools.repeat(actions)),
            steps * num_envs,
        ),
    }


def native_library(results: Results) -> ctypes.CDLL | None:
    """Return limits.c as a loaded library, or None if there is no C compiler."""
    if shutil.which("cc"):
        return _compiled_limits()
    results.skip("the floor and the peak FMA rate", "there is no C compiler")
    return None


def peak(results: Results, multiply_adds: float) -> dict[str, Contender]:
    """Return "peak FMA", a contender that counts this many multiply-adds as one unit of work, if it can run here."""
    library = native_library(results) if widestep.available_backends()[0] != "baseline" else None
    if library is None:
        return {}
    library.multiply_adds.restype = ctypes.c_double
    return {"peak FMA": (library.multiply_adds, library.multiply_adds() / multiply_adds)}


def race_of(results: Results, name: str, entries: dict[str, Contender], **options) -> Race:
    """Race some contenders, each of which does its own amount of work in a call."""
    calls, work = ({who: entry[part] for who, entry in entries.items()} for part in (0, 1))
    return results.race(name, calls, work, **options)


@functools.cache
def _compiled_limits() -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/limits.so"
        source = Path(__file__).with_name("limits.c")
        subprocess.run(
            ["cc", "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", source, "-o", library], check=True
        )
        return ctypes.CDLL(library)


def _floor(library: ctypes.CDLL, task: str, num_envs: int) -> Contender:
    """Return a C loop that only reads actions and writes outputs of the task's size, as a bound on any step's speed."""
    (actions,), steps, long = _actions(task, num_envs, 1), max(1, 2**18 // num_envs), ctypes.c_long
    (size,) = widestep.make_vec(task).single_observation_space.shape
    observations, rewards = np.ones((num_envs, size), np.float32), np.ones(num_envs, np.float32)
    flags = [np.ones(num_envs, bool).ctypes for _ in range(2)]
    inputs = long(steps), long(num_envs), actions.ctypes, long(actions.itemsize // 4)
    call = functools.partial(library.floor_steps, *inputs, observations.ctypes, long(size), rewards.ctypes, *flags)
    return call, steps * num_envs
