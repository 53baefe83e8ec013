"""Chooses an instruction set, and imports a compiled module only once this CPU is known to run it."""

import importlib
import importlib.util
import os
from types import ModuleType

from widestep._native import cpu

_ALL = ("avx512", "avx2", "baseline")
_SUPPORTED = cpu.supported_backends()
_BUILT = tuple(name for name in _ALL if importlib.util.find_spec(f"widestep._native.kernels_{name}"))
_BUILD_ALL = "`make build` adds the other backends"


def available_backends() -> tuple[str, ...]:
    """List the instruction sets that envs can use on this machine.

    Returns:
        Those of "avx512", "avx2" and "baseline" that this CPU runs and this build has, best first.

    Examples:
        >>> import widestep
        >>> widestep.make_vec("CartPole-v1").backend in widestep.available_backends()
        True
    """
    return tuple(name for name in _SUPPORTED if name in _BUILT)


def choose_backend(backend: str | None = None) -> str:
    """Return the backend that the argument names, or else the one that WIDESTEP_BACKEND names, or else the best."""
    source = "backend"
    if backend is None:
        source, backend = "WIDESTEP_BACKEND", os.environ.get("WIDESTEP_BACKEND") or _best_backend()
    if not isinstance(backend, str) or backend not in _ALL:
        raise ValueError(f"{source} is {backend!r}, but the backends are {', '.join(_ALL)}")
    if backend not in _SUPPORTED:
        raise ValueError(f"{source} is {backend!r}, but this CPU runs only {', '.join(_SUPPORTED)}")
    if backend not in _BUILT:
        raise ValueError(f"{source} is {backend!r}, but this build has only {', '.join(_BUILT)}; {_BUILD_ALL}")
    return backend


def _best_backend() -> str:
    for name in _SUPPORTED:
        if name in _BUILT:
            return name
    raise RuntimeError(f"this build of widestep is for {', '.join(_BUILT)}, which this CPU cannot run; {_BUILD_ALL}")


def load_native(module: str, variant: str) -> ModuleType:
    """Import a compiled module, as built for "exact" or for a backend that `choose_backend` returned."""
    return importlib.import_module(f"widestep._native.{module}_{variant}")
