"""Turns the seeds that users give into the random streams of the envs.

Each env draws from Philox, a counter-based generator. Its stream is named by four uint32 words: the low and high halves
of the key, the env's index, and its episode number. In exact mode an env also has the state of a NumPy PCG64 generator,
seeded as Gymnasium seeds it. docs/guides/reproducibility.md describes what this guarantees.
"""

import copy
import hashlib
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from widestep._base.inputs import whole_number

# `SeedLike` is what a user may pass to `reset`, and `Seeds` is the same after `checked_seeds`.
SeedLike = int | np.integer | Sequence[int | None] | np.ndarray | None
Seeds = int | list[int | None] | None

_INDEX, _EPISODE = 2, 3  # These are positions among the four words of a stream.
_HASHED_BIT = 1 << 63
_LOW_64 = (1 << 64) - 1


def checked_seed(seed: object, name: str = "seed") -> int | None:
    """Return the seed as a Python int or None, or raise if it is not a non-negative integer."""
    return None if seed is None else whole_number(seed, name, 0)


def checked_seeds(seed: object, num_envs: int) -> Seeds:
    """Return one checked seed for the whole batch, or a list with a checked seed for each env."""
    if not (isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim)):
        return checked_seed(seed)
    if len(seed) != num_envs:
        raise ValueError(f"seed has length {len(seed)}, but there are {num_envs} envs")
    return [checked_seed(one, f"seed[{index}]") for index, one in enumerate(seed)]


def fresh_seed() -> int:
    """Return a seed from the operating system's entropy."""
    return secrets.randbits(62)


def philox_key(seed: int | None) -> int:
    """Return the 64-bit Philox key for a seed, or a random key for None.

    A seed below 2**63 is its own key, so different seeds share no stream. A larger one is hashed, and its key has the
    top bit set.
    """
    if seed is None:
        return fresh_seed()
    if seed < _HASHED_BIT:
        return seed
    digest = hashlib.blake2b(seed.to_bytes((seed.bit_length() + 7) // 8, "little"), digest_size=8).digest()
    return int.from_bytes(digest, "little") | _HASHED_BIT


def seed_envs(
    arrays: Mapping[str, np.ndarray], seed: int | Sequence[int | None], mask: np.ndarray | None, first_index: int
) -> None:
    """Restart the random streams of the envs that are in the mask and have a seed. A mask of None selects all.

    With one seed, the envs share a key and differ in their index, which starts at `first_index`. With a list, each env
    has its own key and the index 0, so equal seeds give equal streams. `arrays` are the batch's per-env arrays.
    """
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

    # Do the slow part first, so that Ctrl-C during it leaves every stream unchanged.
    if generators is not None:
        generators[envs] = np.array([_pcg64_words(np.random.PCG64(one)) for one in seeds], np.uint64).reshape(-1, 4)
    word_pairs = streams.view(np.uint64)
    word_pairs[envs, 0] = keys
    word_pairs[envs, 1] = indices  # This also zeroes the episode number, which is the high half of the same word.


def seed_from_generator(arrays: Mapping[str, np.ndarray], generator: object, first_index: int) -> None:
    """Restart every env's stream from the state of a NumPy generator, which is left as it is.

    A lone env in exact mode goes on with the generator's own numbers, as Gymnasium's env would. None stands for a
    new generator that the OS seeds.
    """
    generator = np.random.default_rng() if generator is None else generator
    if not isinstance(generator, np.random.Generator):
        raise TypeError(f"np_random must be a numpy.random.Generator, not {generator!r}")
    seed_envs(arrays, int(copy.deepcopy(generator).integers(2**62)), None, first_index)
    if len(arrays.get("generators", ())) == 1 and isinstance(generator.bit_generator, np.random.PCG64):
        arrays["generators"][0] = _pcg64_words(generator.bit_generator)


def _pcg64_words(bits: np.random.PCG64) -> tuple[int, int, int, int]:
    """Return the generator's state and increment as four 64-bit words, low halves first."""
    words = bits.state["state"]
    return words["state"] & _LOW_64, words["state"] >> 64, words["inc"] & _LOW_64, words["inc"] >> 64


def generator_copies(generators: NDArray[np.uint64]) -> list[np.random.Generator]:
    """Return a NumPy generator for each env of an exact-mode batch, as a copy of the env's own in its current state."""
    copies = []
    for low, high, increment_low, increment_high in generators.tolist():
        bits = np.random.PCG64(0)
        bits.state = {**bits.state, "state": {"state": high << 64 | low, "inc": increment_high << 64 | increment_low}}
        copies.append(np.random.Generator(bits))
    return copies


def last_episode_streams(streams: NDArray[np.uint32], restarted: NDArray[np.bool_]) -> NDArray[np.uint32]:
    """Return a copy of the streams in which the `restarted` envs are set back to their previous episode."""
    earlier = streams.copy()
    earlier[:, _EPISODE] -= restarted
    return earlier


def current_seeds(streams: NDArray[np.uint32]) -> list[int]:
    """Return each env's seed as Gymnasium reports it: `seed + i`, or -1 (unknown) if the seed was hashed."""
    keys, indices = streams.view(np.uint64)[:, 0], streams[:, _INDEX]
    return [
        -1 if key & _HASHED_BIT else key + index for key, index in zip(keys.tolist(), indices.tolist(), strict=True)
    ]
