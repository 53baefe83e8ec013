"""Connects to a Ray cluster, or starts a private one that other machines cannot reach."""

import contextlib
import importlib
import ipaddress
import os
import signal
from collections.abc import Iterator
from types import ModuleType
from unittest import mock

import ray
from ray import cloudpickle

from widestep._base.guards import Guard

_PRIVATE_MARKER = "widestep_private"  # Only a cluster that we started has this custom resource.
_PRIVATE_THREADS_PER_CPU = 4
# Despite its name, the second variable acts on Linux too. Turning it off keeps Ray on loopback.
_DISABLED_VARIABLES = ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
_ADVICE = "Install a Ray that widestep knows, such as 2.61, or call ray.init yourself first."
_connecting = Guard("connection")


def connect() -> None:
    """Use the current Ray connection, or else the cluster at `RAY_ADDRESS`, or else start a private cluster."""
    with _connecting.in_turn(), _keeping_own_sigterm_handler():
        if ray.is_initialized():
            return
        address = os.environ.get("RAY_ADDRESS") or "local"
        if address != "local":
            ray.init(address=address)
            return
        with private_nodes():
            # We declare no TPUs, because Ray would ask the cloud's metadata server about any that it found.
            ray.init(address="local", include_dashboard=False, resources={_PRIVATE_MARKER: 1, "TPU": 0})
        if not all(_is_loopback(node["NodeManagerAddress"]) for node in ray.nodes()):  # type: ignore[no-untyped-call]
            ray.shutdown()
            raise RuntimeError(f"Ray {ray.__version__} would not keep to this machine, so it was stopped. {_ADVICE}")


@contextlib.contextmanager
def _keeping_own_sigterm_handler() -> Iterator[None]:
    """Put back the program's own handler of SIGTERM, if it has one, after Ray has started.

    Ray replaces it with one that aborts the process three seconds later, whatever the program is then saving.
    """
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if callable(handler) and signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _ray_internals() -> tuple[ModuleType, type]:
    """Return Ray's constants module and its `Node` class, which `private_nodes` patches for lack of public options.

    They are imported late, so that a Ray version without them can still be used with a cluster of the user's own.
    """
    try:
        constants = importlib.import_module("ray._private.ray_constants")
        node_class = importlib.import_module("ray._private.node").Node
        _ = constants.ENABLE_RAY_CLUSTER, node_class.start_api_server
    except (ImportError, AttributeError) as error:
        problem = f"cannot start a private Ray with version {ray.__version__}: {error}"
        raise RuntimeError(f"{problem}. {_ADVICE}") from None
    return constants, node_class


@contextlib.contextmanager
def private_nodes() -> Iterator[None]:
    """Make the Ray nodes that start inside this block listen on loopback only, and contact no other machine."""
    constants, node_class = _ray_internals()
    earlier = {name: os.environ[name] for name in _DISABLED_VARIABLES if name in os.environ}
    try:
        os.environ.update(dict.fromkeys(_DISABLED_VARIABLES, "0"))
        with (
            # The variable reaches only child processes, because this one read it when it imported Ray.
            mock.patch.object(constants, "ENABLE_RAY_CLUSTER", False),
            # The API server probes cloud metadata addresses, even with the dashboard and usage statistics off.
            mock.patch.object(node_class, "start_api_server", return_value=None),
        ):
            yield
    finally:
        for name in _DISABLED_VARIABLES:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def require_connection() -> None:
    """Raise if Ray was shut down, since most Ray calls would then start a new cluster that is open to the network."""
    if not ray.is_initialized():
        raise RuntimeError("Ray was shut down, and the workers with it")


def cpus_to_reserve(threads: int) -> float:
    """Return how many of the cluster's CPUs a worker with this many threads should reserve.

    Nobody sized the private cluster for the job, so its workers may share cores as any local processes do.
    """
    return threads / _PRIVATE_THREADS_PER_CPU if _PRIVATE_MARKER in ray.cluster_resources() else threads


def describe_free_cpus() -> str:
    """Return the free and total CPUs of the cluster for an error message, as in "1 of 4"."""
    free, total = (resources.get("CPU", 0) for resources in (ray.available_resources(), ray.cluster_resources()))
    return f"{free:g} of {total:g}"


def pickled(value: object) -> bytes:
    """Return a pickle that also holds the code of any function or class that a worker could not import."""
    return cloudpickle.dumps(value)  # type: ignore[no-untyped-call]
