"""From the seeds that users give to each env's random streams."""

import hashlib
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from widestep._base.inputs import whole_number

Seeds = int | list[int | None] | None

_INDEX, _EPISODE = 2, 3  # a stream is (key low, key high, index, episode)
_HASHED = 1 << 63
_LOW_64 = (1 << 64) - 1


def checked_seed(seed: Any, name: str = "seed") -> int | None:
    return None if seed is None else whole_number(seed, name, 0)


def checked_seeds(seed: Any, num_envs: int) -> Seeds:
    if not (isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim)):
        return checked_seed(seed)
    if len(seed) != num_envs:
        raise ValueError(f"seed has length {len(seed)}, but there are {num_envs} envs")
    return [checked_seed(one, f"seed[{index}]") for index, one in enumerate(seed)]


def fresh_seed() -> int:
    return secrets.randbits(62)


def philox_key(seed: int | None) -> int:
    """A seed is its own key, so different seeds share no stream. Only one of 2**63 or more is hashed."""
    if seed is None:
        return fresh_seed()
    if seed < _HASHED:
        return seed
    digest = hashlib.blake2b(seed.to_bytes((seed.bit_length() + 7) // 8, "little"), digest_size=8).digest()
    return int.from_bytes(digest, "little") | _HASHED


def seed_envs(
    arrays: Mapping[str, np.ndarray], seed: int | Sequence[int | None], mask: np.ndarray | None, first_index: int
) -> None:
    """Restart the streams of the envs that have a seed and are in the mask."""
    seeds: Sequence[int]
    streams, generators = arrays["streams"], arrays.get("generators")
    envs: Any = slice(None) if mask is None else np.flatnonzero(mask)
    if isinstance(seed, int):
        keys = np.array(philox_key(seed), np.uint64)
        indices = first_index + (np.arange(len(streams), dtype=np.uint32) if mask is None else envs)
        seeds = [] if generators is None else [seed + index for index in indices.tolist()]
    else:
        given = {env: one for env, one in enumerate(seed) if one is not None and (mask is None or mask[env])}
        envs, seeds = list(given), list(given.values())
        keys, indices = np.array([philox_key(one) for one in seeds], np.uint64), 0

    if generators is not None:  # first, because it is slow enough to be interrupted
        generators[envs] = np.array([_pcg64_words(one) for one in seeds], np.uint64).reshape(-1, 4)
    halves = streams.view(np.uint64)
    halves[envs, 0] = keys
    halves[envs, 1] = indices  # with the episode, in the high half, at 0


def _pcg64_words(seed: int) -> tuple[int, int, int, int]:
    words = np.random.PCG64(seed).state["state"]
    return words["state"] & _LOW_64, words["state"] >> 64, words["inc"] & _LOW_64, words["inc"] >> 64


def generator_copies(generators: np.ndarray) -> list[np.random.Generator]:
    """NumPy generators that go on as exact mode's do."""
    copies = []
    for low, high, increment_low, increment_high in generators.tolist():
        bits = np.random.PCG64(0)
        bits.state = {**bits.state, "state": {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}}
        copies.append(np.random.Generator(bits))
    return copies


def last_episode_streams(streams: np.ndarray, restarted: np.ndarray) -> np.ndarray:
    """A copy of the streams, in which those of the `restarted` envs are as they were in the episode before."""
    earlier = streams.copy()
    earlier[:, _EPISODE] -= restarted
    return earlier


def seeds_in_force(streams: np.ndarray) -> list[int]:
    """Each env's seed as Gymnasium counts them, `seed + i`; or -1, its word for unknown, where it was hashed."""
    keys, indices = streams.view(np.uint64)[:, 0], streams[:, _INDEX]
    return [-1 if key & _HASHED else key + index for key, index in zip(keys.tolist(), indices.tolist(), strict=True)]
