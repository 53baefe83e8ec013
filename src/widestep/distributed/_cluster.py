"""Finds a Ray cluster or starts a private one, and starts and stops processes on it."""

import contextlib
import importlib
import ipaddress
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import ray
from ray import cloudpickle

from widestep._base.guards import Guard

_PRIVATE = "widestep_private"  # a resource that marks the Ray that we started
_PRIVATE_THREADS_A_CPU = 4
_SWITCHED_OFF = ("RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")  # the second acts on Linux too
_STOP_SECONDS = 10.0
_ADVICE = "Install a Ray that widestep knows, such as 2.61, or call ray.init yourself first."
_connecting = Guard("connection")


def connect() -> None:
    with _connecting.in_turn():
        if ray.is_initialized():
            return
        address = os.environ.get("RAY_ADDRESS") or "local"
        if address != "local":
            ray.init(address=address)
            return
        with private_nodes():
            # Ray asks the cloud's metadata server about any TPU that it finds.
            ray.init(address="local", include_dashboard=False, resources={_PRIVATE: 1, "TPU": 0})
        if not all(_is_loopback(node["NodeManagerAddress"]) for node in ray.nodes()):  # type: ignore[no-untyped-call]
            ray.shutdown()
            raise RuntimeError(f"Ray {ray.__version__} would not keep to this machine, so it was stopped. {_ADVICE}")


def _is_loopback(address: str) -> bool:
    try:
        return ipaddress.ip_address(address).is_loopback
    except ValueError:
        return address == "localhost"


def _private_parts() -> tuple[Any, Any]:
    """Ray has no public switches for these. Only starting a Ray needs them."""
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
    """Ray nodes that start inside this block listen on loopback only, and contact no other machine."""
    constants, node_class = _private_parts()
    earlier = {name: os.environ[name] for name in _SWITCHED_OFF if name in os.environ}
    try:
        os.environ.update(dict.fromkeys(_SWITCHED_OFF, "0"))
        with (
            # This process read its variable when it imported Ray.
            mock.patch.object(constants, "ENABLE_RAY_CLUSTER", False),
            # It starts even with no dashboard and no usage statistics, and probes cloud metadata addresses.
            mock.patch.object(node_class, "start_api_server", return_value=None),
        ):
            yield
    finally:
        for name in _SWITCHED_OFF:
            os.environ.pop(name, None)
        os.environ.update(earlier)


def require_connection() -> None:
    """Without one, most of Ray's functions would start a Ray that is open to the network."""
    if not ray.is_initialized():
        raise RuntimeError("Ray was shut down, and the workers with it")


def cpus_to_reserve(threads: int) -> float:
    """Nobody sized the private Ray for the job, so there workers may share cores as any local processes do."""
    return threads / _PRIVATE_THREADS_A_CPU if _PRIVATE in ray.cluster_resources() else threads


def free_cpus() -> str:
    free, total = (resources.get("CPU", 0) for resources in (ray.available_resources(), ray.cluster_resources()))
    return f"{free:g} of {total:g}"


def pickled(value: Any) -> bytes:
    """With functions and classes that a worker could not import. `pickle.loads` reads it."""
    return cloudpickle.dumps(value)  # type: ignore[no-untyped-call]


def _host_class() -> Any:
    class WidestepWorker:  # local, so that it is pickled whole, and runs where widestep cannot yet be imported
        def __init__(self, driver_path: list[str]) -> None:
            sys.path[:0] = [folder for folder in driver_path if folder not in sys.path]
            self.state = self.last_number = self.last_reply = None

        def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
            return function(self, *arguments)

    return ray.remote(WidestepWorker)


_Host = _host_class()


def start_actor(cpus: float) -> Any:
    """An actor whose `run(function, *arguments)` passes the function an object to keep its state on."""
    path = [os.path.abspath(folder) for folder in sys.path]
    return _Host.options(num_cpus=cpus, max_restarts=0).remote(path)


def stop_actors(actors: list[Any]) -> None:
    """Kill the actors, and wait a while for Ray to see that they are gone."""
    if not ray.is_initialized():
        return
    with contextlib.suppress(ray.exceptions.ActorHandleNotFoundError):  # they ended with an earlier Ray
        for actor in actors:
            ray.kill(actor)
        # A call that is sent now ends when its actor does.
        last_calls = [actor.run.remote(lambda _: threading.Event().wait()) for actor in actors]
        ray.wait(last_calls, num_returns=len(last_calls), timeout=_STOP_SECONDS)
