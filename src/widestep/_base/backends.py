"""Chooses an instruction set, and imports compiled modules only once it is known to run here."""

import importlib
import os
from types import ModuleType

from widestep._native import cpu

_ALL = ("avx512", "avx2", "baseline")
_SUPPORTED = cpu.supported_backends()


def available_backends() -> tuple[str, ...]:
    """Those of "avx512", "avx2" and "baseline" that run on this machine, best first."""
    return _SUPPORTED


def choose_backend(backend: str | None = None) -> str:
    """The backend asked for by the argument or else by WIDESTEP_BACKEND, or the best one."""
    source = "backend"
    if backend is None:
        source, backend = "WIDESTEP_BACKEND", os.environ.get("WIDESTEP_BACKEND") or _SUPPORTED[0]
    if not isinstance(backend, str) or backend not in _ALL:
        raise ValueError(f"{source} is {backend!r}, but the backends are {', '.join(_ALL)}")
    if backend not in _SUPPORTED:
        raise ValueError(f"{source} is {backend!r}, but this CPU runs only {', '.join(_SUPPORTED)}")
    return backend


def load_native(module: str, variant: str) -> ModuleType:
    """Import a compiled module as built for a backend from `choose_backend`, or for "exact"."""
    return importlib.import_module(f"widestep._native.{module}_{variant}")
