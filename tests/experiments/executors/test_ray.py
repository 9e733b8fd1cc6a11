"""The Ray executor on a real Ray, whose workers start in an empty folder and so find none of the tests' files."""

import contextlib
import ipaddress
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

from fedqv import fit
from fedqv.core.errors import ConfigError
from fedqv.experiments.executors.ray import driver as ray_executor
from fedqv.experiments.executors.ray import task as ray_task
from fedqv.experiments.executors.ray.session import private_ray
from fedqv.experiments.launch import plan_runs
from fedqv.experiments.runner import attempt
from fedqv.experiments.store import Run
from fedqv.experiments.store.lock import claim

ray = pytest.importorskip("ray")
psutil = pytest.importorskip("psutil")  # Ray brings it.
pytestmark = pytest.mark.cluster

TINY = {"model": "mlp", "rounds": 4, "per_round": 3, "data.parties": 10, "local.epochs": 1, "accelerator": "cpu"}
PATIENCE = 300

PLUGINS = {
    "ray_scale.py": "SCALE = 0.5\n",
    "ray_kit/__init__.py": "",
    "ray_kit/late.py": "from .middle import middle\n",
    "ray_kit/middle.py": "def middle(updates):\n    return updates.median(dim=0).values\n",
    "ray_defence.py": """
import ray_scale
from fedqv import Aggregator

class Scaled(Aggregator):
    def aggregate(self, reports):
        from ray_kit.late import middle
        return ray_scale.SCALE * middle(reports.updates)
""",
    "ray_locked.py": """
import threading
from fedqv import Aggregator

LOCK = threading.Lock()

class Locked(Aggregator):
    def aggregate(self, reports):
        with LOCK:
            return reports.updates.mean(dim=0)
""",
    "ray_mishap.py": """
import os, sys, time
from pathlib import Path
from lightning import Callback

class Mishap(Callback):
    '''In round 3, does what the file `orders` says.'''

    def __init__(self, orders: str = ""):
        self.orders = Path(orders)

    def on_train_epoch_start(self, trainer, module):
        if trainer.current_epoch == 2 and self.orders.exists():
            order = self.orders.read_text()
            if order == "raise":
                raise ValueError("as ordered")
            if order == "exit":
                sys.exit(3)
            self.orders.with_name("draft").write_text(str(os.getpid()))
            self.orders.with_name("draft").replace(self.orders.with_name("pid"))
            time.sleep(600)
""",
}


@pytest.fixture(scope="module")
def scratch():
    # Short, as Ray keeps sockets in it.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture(scope="module", autouse=True)
def cluster(scratch):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(scratch))
        patch.setenv("RAY_TMPDIR", str(scratch))
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())  # Ray would otherwise save one in the home folder.
        patch.delenv("RAY_ADDRESS", raising=False)
        patch.chdir(scratch)
        with private_ray(cpus=2):
            yield


@pytest.fixture(autouse=True)
def project(cluster, tmp_path, monkeypatch):
    for name, source in PLUGINS.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    for name in [name for name in sys.modules if name.startswith("ray_")]:
        del sys.modules[name]


def plans_for(**settings):
    return plan_runs([TINY], settings)


def with_mishap(order):
    Path("orders").write_text(order)
    return {"trainer.callbacks": [{"class_path": "ray_mishap.Mishap", "init_args": {"orders": f"{Path.cwd()}/orders"}}]}


def on_ray(plans, force=False, react=lambda plan, event: None):
    """The events of each run, in the plans' order."""
    events = {plan.folder: [] for plan in plans}

    def listener(plan, event):
        events[plan.folder].append(event)
        react(plan, event)

    ray_executor.run_on_ray(plans, force, listener)
    return list(events.values())


def rounds(events):
    return [event.round for event in events if event.kind == "round"]


def notes(events):
    return [event.text for event in events if event.kind == "note"]


def assert_same_as_local(plans, **settings):
    for remote, local in zip(plans, plans_for(**settings, out="local"), strict=True):
        assert attempt(local, lambda event: None).kind == "finished"
        assert (remote.name, Run(remote.folder).status) == (local.name, "finished")
        assert Run(remote.folder).config | {"out": "local"} == Run(local.folder).config
        for table in ("metrics.csv", "votes.csv"):
            assert (remote.folder / table).read_bytes() == (local.folder / table).read_bytes()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def stalled_worker():
    wait_until(Path("pid").exists)
    worker = psutil.Process(int(Path("pid").read_text()))
    Path("pid").unlink()
    assert psutil.Process() in worker.parents()
    return worker


def command(*arguments, **options):
    tiny = [f"--{key}={value}" for key, value in TINY.items()]
    words = [sys.executable, "-m", "fedqv", "fit", "--executor=ray", *tiny, *arguments]
    return subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def test_a_grid_equals_the_local_one_and_leaves_the_session_open():
    settings = {"attack": "LabelFlip", "grid": {"seed": [0, 1, 2], "aggregator": ["FedQV", "FedAvg"]}}
    runs = fit(TINY, executor="ray", **settings)
    assert ray.is_initialized()
    assert_same_as_local(plans_for(**settings), **settings)
    assert len({(run.path / "metrics.csv").read_text() for run in runs}) == 6
    for run in runs:
        assert len(list(run.path.glob("wandb/offline-run-*/*.wandb"))) == 1
        assert (run.path / "last.ckpt").exists()


def test_it_listens_on_the_loopback_only_and_has_no_api_server():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    addresses, commands = [], []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            addresses += [link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"]
            commands += process.cmdline()
    assert addresses
    assert all(ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback for address in addresses)
    assert any(word.endswith("gcs_server") for word in commands)
    assert not any(word.endswith("dashboard.py") for word in commands)


def test_plugins_and_data_that_only_the_driver_has():
    with pytest.raises(ModuleNotFoundError):
        ray.get(ray.remote(lambda: __import__("ray_defence").__name__).remote())
    features = np.random.default_rng(0).normal(size=(400, 5)).astype("float32")
    np.savez("own.npz", x=features, y=(features[:, 0] > 0).astype(int))
    settings = {"data.name": "own.npz", "grid": {"aggregator": ["ray_defence.Scaled", "ray_locked.Locked"]}}
    plans = plans_for(**settings)
    for events in on_ray(plans):
        assert (rounds(events), events[-1].kind) == ([1, 2, 3, 4], "finished")
    assert_same_as_local(plans, **settings)


def test_workers_forget_a_helper_that_was_edited():
    settings = {"aggregator": "ray_defence.Scaled", "grid": {"seed": [0, 1]}}
    before = plans_for(**settings)
    on_ray(before)
    Path("ray_kit/middle.py").write_text("def middle(updates):\n    return updates[0]\n")
    Path("ray_scale.py").write_text("SCALE = 1 / 2\n")
    after = plans_for(**settings)
    on_ray(after)
    assert_same_as_local(after, **settings)
    assert not Run(before[0].folder).metrics.equals(Run(after[0].folder).metrics)


@pytest.mark.parametrize(("order", "reason"), [("raise", "ray_mishap.py:16: as ordered"), ("exit", "SystemExit: 3")])
def test_a_run_that_raises_fails_alone_and_resumes_later(order, reason):
    settings = with_mishap(order)
    faulty, sound = *plans_for(**settings), *plans_for(seed=1)
    failed, finished = on_ray([faulty, sound])
    assert (rounds(failed), failed[-1].kind, finished[-1].kind) == ([1, 2], "failed", "finished")
    assert reason in Run(faulty.folder).error

    Path("orders").unlink()
    [resumed] = on_ray([faulty])
    assert rounds(resumed)[0] > 1
    assert not (faulty.folder / "error.txt").exists()
    assert len(list(faulty.folder.glob("wandb/offline-run-*"))) == 1
    assert_same_as_local([faulty], **settings)


def test_a_killed_worker_costs_only_the_rounds_since_its_checkpoint(scratch):
    settings = with_mishap("stall")
    plans = plans_for(**settings)

    def kill(plan, event):
        if event.round == 2 and Path("orders").exists():
            worker = stalled_worker()
            Path("orders").unlink()
            worker.kill()

    [events] = on_ray(plans, react=kill)
    assert rounds(events) == [1, 2, 2, 3, 4]
    assert notes(events) == ["its worker was lost (WorkerCrashedError); attempt 2 of 3", "resuming after round 1"]
    assert_same_as_local(plans, **settings)
    assert not list(scratch.glob("fedqv-run-*"))


def test_retries_are_bounded(monkeypatch):
    monkeypatch.setattr(ray_executor, "MAX_LOSSES", 2)
    [plan] = plans_for(**with_mishap("stall"), **{"wandb.mode": "disabled"})
    [events] = on_ray([plan], react=lambda plan, event: event.round == 2 and stalled_worker().kill())
    assert (rounds(events), events[-1].kind) == ([1, 2, 2], "failed")
    assert "lost (WorkerCrashedError) in each of 2 attempts" in Run(plan.folder).error


def test_a_run_that_another_command_holds_is_awaited_not_repeated():
    [plan] = plans_for()
    other_command = claim(plan.folder)
    other_command.acquire()

    def finish_it(plan, event):
        if other_command.is_locked:
            other_command.release()
            attempt(plan, lambda event: None)

    [events] = on_ray([plan], force=True, react=finish_it)
    assert [event.kind for event in events] == ["busy", "skipped"]


def test_force_starts_afresh_under_the_lock():
    [plan] = plans_for()
    attempt(plan, lambda event: None)
    seen = []

    def look(plan, event):
        if event.kind == "round":
            seen.append((Run(plan.folder).status, attempt(plan, print).kind))

    [events] = on_ray([plan], force=True, react=look)
    assert rounds(events) == [1, 2, 3, 4]
    assert set(seen) == {("unfinished", "busy")}
    assert attempt(plan, print).kind == "skipped"


def test_a_file_that_cannot_be_gathered_leaves_no_manifest():
    blocked, sound = plans_for(grid={"seed": [0, 1]})

    def block(plan, event):
        if plan is blocked and event.round == 4:
            (plan.folder / "wandb").write_text("a file where a folder must go")

    failed, finished = on_ray([blocked, sound], react=block)
    assert (failed[-1].kind, Run(blocked.folder).status, finished[-1].kind) == ("failed", "failed", "finished")


def test_a_node_with_another_fedqv_is_refused(monkeypatch):
    monkeypatch.setattr(ray_task, "RESULTS_VERSION", 0)
    [[event]] = on_ray(plans_for())
    assert event.kind == "failed"
    assert "(results version 0) there, as on the driver" in event.text


def test_runs_without_a_gpu_node_say_so_and_hold_up_no_others(monkeypatch):
    if ray.cluster_resources().get("GPU"):
        pytest.skip("this machine has a GPU")
    monkeypatch.setattr(ray_executor, "NODE_WAIT_SECONDS", 0)
    plans = plan_runs([TINY | {"accelerator": "auto"}], {"grid": {"accelerator": ["cuda", "cpu"]}}, gpus_per_run=0.25)
    events = []
    with pytest.raises(ConfigError, match=r"no Ray node has a CPU and 0\.25 of a GPU; add one"):
        ray_executor.run_on_ray(plans, False, lambda plan, event: events.append(event), None, 0.25)
    assert "waiting 0 s for one to join" in notes(events)[0]
    assert [Run(plan.folder).status for plan in plans] == ["unfinished", "finished"]


def test_an_interrupt_frees_the_worker_and_the_folder():
    [plan] = plans_for(**with_mishap("stall"), **{"wandb.mode": "disabled"})
    workers = []

    def interrupt(plan, event):
        if event.round == 2:
            workers.append(stalled_worker())
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        on_ray([plan], react=interrupt)
    wait_until(lambda: not workers[0].is_running())
    with claim(plan.folder):
        assert (Run(plan.folder).status, (plan.folder / "last.ckpt").exists()) == ("unfinished", True)


def test_ctrl_c_on_a_command_that_joined_by_address():
    callbacks = with_mishap("stall")["trainer.callbacks"]
    address = ray.get_runtime_context().gcs_address
    with command(f"--ray_address={address}", f"--trainer.callbacks={callbacks}") as process:
        try:
            wait_until(lambda: Path("pid").exists() or process.poll() is not None)
            assert process.poll() is None, process.stderr.read()
            worker = stalled_worker()
            process.send_signal(signal.SIGINT)
            _, errors = process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
    assert process.returncode == 130, errors
    assert "Traceback" not in errors
    assert errors.endswith("interrupted; the same command carries on from here\n")
    wait_until(lambda: not worker.is_running())
    assert len(ray.nodes()) == 1
