"""Getting hold of a Ray session: the caller's, one on a running cluster, or a private one on this machine."""

import logging
import os
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

import torch

from fedqv._internal.overriding import overriding
from fedqv._internal.plugins.blame import one_line
from fedqv.core.errors import ConfigError, require

CONNECT_SECONDS = 10
_PRIVATE_ENVIRONMENT = {
    # Despite its name it acts on Linux too: Ray binds to the loopback, and looks for no route to the internet.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_enable_metrics_collection": "0",
}
_NO_CLIENT = "Ray Client (ray://) cannot stream results; run the command on one of the cluster's nodes"


@contextmanager
def ray_session(address: str | None, cpus: int) -> Iterator[bool]:
    """Yields whether the Ray is private, in which case it has `cpus` CPUs and no node can ever join it."""
    require(find_spec("ray") is not None, "executor: ray is not installed; run pip install 'fedqv[ray]'")
    import ray
    from ray.util import client

    session: AbstractContextManager[None]
    if ray.is_initialized():
        require(not client.ray.is_connected(), f"executor: {_NO_CLIENT}")
        current = ray.get_runtime_context().gcs_address
        require(
            address in (None, "auto", current),
            f"ray_address is {address}, but this process is on the Ray at {current}; leave ray_address out",
        )
        session, private = nullcontext(), False
    else:
        address = address or os.environ.get("RAY_ADDRESS") or "local"
        private = address == "local"
        session = private_ray(cpus) if private else _joined(address)
    with _interruptible(session):
        if private:
            print("started a Ray on this machine alone; --ray_address joins a cluster instead", file=sys.stderr)
        yield private


@contextmanager
def private_ray(cpus: int) -> Iterator[None]:
    """A Ray that listens on the loopback and contacts nobody."""
    import ray
    from ray._private import node, ray_constants

    class NodeWithoutApiServer(node.Node):
        def start_api_server(self, *args: Any, **kwargs: Any) -> None:
            """Even with the dashboard and usage statistics off, it asks three clouds' metadata services where it is.

            Ray has no switch for that, and tasks do not need the server.
            """

    with (
        overriding(os.environ, _PRIVATE_ENVIRONMENT),
        # Ray read these on import. The second would upload the current folder under `uv run`.
        overriding(vars(ray_constants), {"ENABLE_RAY_CLUSTER": False, "RAY_ENABLE_UV_RUN_RUNTIME_ENV": False}),
        overriding(vars(node), {"Node": NodeWithoutApiServer}),
        tempfile.TemporaryDirectory(prefix="fedqv-spill-") as spilled,  # Ray's own folder is open to all users.
    ):
        try:
            _init(
                "local",
                "executor: Ray could not start on this machine",
                num_cpus=cpus,
                num_gpus=torch.cuda.device_count(),
                resources={"TPU": 0},  # Where it finds one, Ray asks Google's metadata service about it.
                include_dashboard=False,
                object_spilling_directory=spilled,
                _node_ip_address="127.0.0.1",
            )
            yield
        finally:
            ray.shutdown()


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray
    from ray._private.services import get_ray_address_from_environment

    if address == "auto":
        try:
            address = get_ray_address_from_environment(address, None)
        except ConnectionError:
            raise ConfigError("ray_address is auto, but no Ray runs here; start one with `ray start`") from None
    _check_reachable(address)
    try:
        _init(address, f"ray_address: cannot join {address} from this machine, which must be one of its nodes")
        yield
    finally:
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Ray itself would keep trying for minutes."""
    require(not address.startswith("ray://"), f"ray_address: {_NO_CLIENT}")
    try:
        parts = urlsplit(f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host = port = None
    if not host or not port:
        raise ConfigError(f"ray_address must be auto or HOST:PORT, as `ray start --head` prints it, not '{address}'")
    try:
        socket.create_connection((host, port), timeout=CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ConfigError(f"ray_address: nothing answers at {address} ({cause}); check it with `ray status`") from None


def _init(address: str, complaint: str, **arguments: Any) -> None:
    import ray

    try:
        ray.init(address, logging_level=logging.ERROR, **arguments)
    except Exception as error:  # Ray's range from OSError for a long socket path to RuntimeError for a version.
        raise ConfigError(f"{complaint}: {one_line(error)}") from error


@contextmanager
def _interruptible(session: AbstractContextManager[None]) -> Iterator[None]:
    """Inside the session a signal is a KeyboardInterrupt, the one exception that Ray's waits pass on.

    Once the session has ended, the signal goes to the caller's handler, which `ray.init` would have replaced.
    """
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: handler for number in numbers if (handler := signal.getsignal(number)) is not None}
    received: list[int] = []

    def interrupt(number: int, frame: Any) -> None:
        received.append(number)
        raise KeyboardInterrupt

    try:
        with session:
            for number, handler in earlier.items():
                signal.signal(number, handler if handler == signal.SIG_IGN else interrupt)
            yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])
