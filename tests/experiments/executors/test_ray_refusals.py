"""What the Ray executor refuses before it starts or joins any Ray."""

import socket
import sys
import threading

import pytest

from fedqv import Aggregator, fit
from fedqv.core.errors import ConfigError, PluginError
from fedqv.experiments.executors.ray.driver import run_on_ray
from fedqv.experiments.launch import plan_runs


@pytest.fixture
def tiny(tmp_path):
    return {"model": "mlp", "rounds": 1, "per_round": 3, "data.parties": 4, "out": str(tmp_path)}


@pytest.fixture
def no_session():
    if pytest.importorskip("ray").is_initialized():
        pytest.fail("another test left a Ray session open")


def test_missing_ray_names_the_extra(tiny, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConfigError, match=r"pip install 'fedqv\[ray\]'"):
        fit(tiny, executor="ray")


def test_a_closed_port_is_one_line(tiny, no_session):
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{never_listening.getsockname()[1]}"
        with pytest.raises(ConfigError, match=f"^ray_address: nothing answers at {address} .*`ray status`$"):
            fit(tiny, executor="ray", ray_address=address)


@pytest.mark.parametrize(
    ("address", "complaint"),
    [("127.0.0.1", "HOST:PORT"), ("127.0.0.1:port", "HOST:PORT"), ("ray://127.0.0.1:0", "Ray Client")],
)
def test_addresses_of_the_wrong_form(tiny, no_session, address, complaint):
    with pytest.raises(ConfigError, match=complaint):
        fit(tiny, executor="ray", ray_address=address)


@pytest.mark.parametrize("share", [1.5, 1e-6, float("inf")])
def test_gpu_shares_that_ray_cannot_give(tiny, share):
    with pytest.raises(ConfigError, match="gpus_per_run must be from"):
        fit(tiny, executor="ray", gpus_per_run=share)


def test_cuda_runs_need_a_share(tiny):
    on_cuda = plan_runs([tiny], {}, gpus_per_run=0.5)
    with pytest.raises(ConfigError, match="add --gpus_per_run"):
        run_on_ray(on_cuda, False, print, None, 0.0)


def test_a_plugin_that_cannot_travel(tiny):
    lock = threading.Lock()

    class Locked(Aggregator):
        def aggregate(self, reports):
            with lock:
                return reports.updates.mean(0)

    with pytest.raises(PluginError, match=r"cannot be sent to Ray.*lock"):
        fit(tiny, executor="ray", aggregator=Locked())
