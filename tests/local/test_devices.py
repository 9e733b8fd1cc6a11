"""What happens on a machine with GPUs, tested without one."""

import multiprocessing
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from lightning.pytorch.plugins import MixedPrecision
from torch import nn

from fedqv.core.errors import ConfigError
from fedqv.experiments.executors import gpus
from fedqv.experiments.executors import local as workers
from fedqv.experiments.executors.gpus import gpu_seats
from fedqv.experiments.launch import plan_runs
from fedqv.experiments.runner import Event
from fedqv.experiments.store.manifest import describe_run
from fedqv.local.engines import cards
from fedqv.local.engines.cards import Card
from fedqv.local.engines.choice import choose_engine
from fedqv.local.engines.devices import arithmetic, placement
from fedqv.local.engines.lightning import LightningEngine
from fedqv.local.party import Party
from fedqv.local.settings import LocalSettings
from fedqv.models.flat import flatten
from tests.helpers import TINY, tiny
from tests.local.architectures import make_job

GB = 2**30


class WithBatchNorm(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Conv2d(1, 4, 7, 7), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(64, 10))
        self[0].bias.requires_grad_(False)


@pytest.fixture
def broken_cuda(monkeypatch):
    """A GPU is listed, but CUDA fails as soon as anything starts it. Returns the attempts."""
    attempts, ones = [], torch.ones

    def start():
        attempts.append(1)
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cards, "_tried_elsewhere", lambda: [cards.try_card(0)])
    monkeypatch.setattr(torch, "ones", lambda *size, **to: start() if "cuda" in str(to) else ones(*size, **to))
    for module in torch.cuda, torch.cuda.random:
        monkeypatch.setattr(module, "device_count", lambda: 1)
        monkeypatch.setattr(module, "_lazy_init", start)
    return attempts


@pytest.mark.parametrize("engine", ["lightning", "traced"])
def test_a_run_on_the_cpu_never_starts_cuda(broken_cuda, tmp_path, engine):
    [run] = tiny(tmp_path, engine=engine, accelerator="cpu")
    assert run.status == "finished" and not broken_cuda


def test_under_an_old_driver_auto_takes_the_cpu_with_one_warning(broken_cuda, tmp_path):
    with pytest.warns(UserWarning, match="CUDA does not start .*too old.* the CPU is used") as caught:
        runs = tiny(tmp_path, accelerator="auto", rounds=1, grid={"local.batch_size": [20, 30]})
    assert len(caught) == 1 and [run.manifest["accelerator"] for run in runs] == ["cpu", "cpu"]
    with pytest.raises(ConfigError, match="accelerator: cuda, but CUDA does not start"):
        tiny(tmp_path, accelerator="cuda")


@pytest.mark.parametrize(("has_gpu", "method"), [(False, "fork"), (True, "spawn")])
def test_beside_a_gpu_a_cpu_grid_does_not_fork(monkeypatch, has_gpu, method):
    started = []
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: has_gpu)
    monkeypatch.setattr(workers._Pool, "run", lambda pool, _: started.append(pool.context.get_start_method()))
    workers.run_locally(plan_runs([TINY], {"grid": {"seed": [0, 1]}}), False, print)
    assert started == [method]


def gpu_plans(monkeypatch, free, **overrides):
    """Each card is its free gigabytes, or a Card."""
    found = [each if isinstance(each, Card) else Card(number, int(each * GB)) for number, each in enumerate(free)]
    monkeypatch.setattr(cards, "_tried_elsewhere", lambda: found)
    return plan_runs([TINY], {"accelerator": "auto", **overrides}, gpus_per_run=1)


@pytest.mark.parametrize(
    ("free", "asked", "seats"),
    [
        ([40, 80], None, [1, 0, 1, 0]),
        ([40, 40], 5, [0, 1, 0, 1, 0]),
        ([1, 3, 9], 4, [2, 1, 2, 2]),
        ([0.5, 1], None, [1]),
        ([Card(0, fault="no kernel image"), 40], None, [1, 1]),
        ([Card(0, 80 * GB, exclusive=True), 40], None, [0, 1, 1]),
    ],
)
def test_workers_take_the_gpus_in_turn_within_their_memory(monkeypatch, free, asked, seats):
    assert gpu_seats(gpu_plans(monkeypatch, free), asked) == seats


def test_a_large_model_leaves_room_for_fewer_workers(monkeypatch):
    plans = [replace(plan, parameters=5 * GB // 32) for plan in gpu_plans(monkeypatch, [15])]
    with pytest.warns(UserWarning, match="room for 2 of the 4 workers"):
        assert gpu_seats(plans, 4) == [0, 0]


def test_a_process_that_holds_an_exclusive_card_runs_the_grid_itself(monkeypatch):
    plans, ran = gpu_plans(monkeypatch, [Card(0, 80 * GB, exclusive=True)], grid={"seed": [0, 1]}), []
    monkeypatch.setattr(gpus, "is_ours", lambda number: True)
    monkeypatch.setattr(workers, "take_a_gpu", lambda: None)
    monkeypatch.setattr(workers, "attempt", lambda plan, *_: ran.append(plan) or Event("finished"))
    workers.run_locally(plans, False, lambda *_: None)
    assert ran == plans


def test_another_process_tries_the_cards(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    [card] = cards._tried_elsewhere.__wrapped__()
    assert card.fault and "status" not in card.fault


@pytest.mark.parametrize(
    ("model", "precision", "engine", "reason"),
    [
        (lambda: nn.Linear(4, 3), "32-true", "graphed", "same for every batch"),
        (lambda: nn.Linear(4, 3), "bf16-mixed", "graphed", "same for every batch"),
        (lambda: nn.Linear(4, 3), "16-mixed", "lightning", "loss scaling"),
        (lambda: nn.LSTM(4, 3, 2, dropout=0.5), "32-true", "lightning", "recurrent"),
        (lambda: Party(nn.Linear(4, 3), LocalSettings()), "32-true", "lightning", "LightningModule"),
    ],
)
def test_on_a_gpu_auto_takes_graphs_where_they_are_right(model, precision, engine, reason):
    choice = choose_engine("auto", "auto", False, (4,), LocalSettings(precision=precision), True, model)
    assert choice[:2] == (engine, "cuda") and reason in choice.reason


def test_graphs_are_refused_on_the_cpu():
    with pytest.raises(ConfigError, match="graphed cannot run this, as the run is on the CPU"):
        choose_engine("graphed", "cpu", False, (4,), LocalSettings(), False, lambda: nn.Linear(4, 3))


def test_each_worker_trains_on_its_own_gpu(monkeypatch):
    plans, reported = gpu_plans(monkeypatch, [40, 40], workers=2, grid={"seed": [0, 1]}), []
    # Forked here, so that the workers inherit these stand-ins.
    forking = multiprocessing.get_context("fork")
    monkeypatch.setattr(multiprocessing, "get_context", lambda _: forking)
    monkeypatch.setattr(torch.cuda, "set_device", lambda gpu: setattr(torch.cuda, "current_device", lambda: gpu))
    monkeypatch.setattr(workers, "attempt", lambda *_: Event("finished", text=str(placement("cuda")["devices"])))
    workers.run_locally(plans, False, lambda plan, event: reported.append(event.text))
    assert sorted(reported) == ["[0]", "[1]"]


def flags():
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    deterministic = torch.are_deterministic_algorithms_enabled(), cudnn.deterministic
    return *deterministic, cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32


@pytest.mark.parametrize("repeatable", [True, False])
def test_cuda_is_repeatable_unless_told_otherwise_and_the_manifest_says_so(monkeypatch, repeatable):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "a GPU")
    [plan] = gpu_plans(monkeypatch, [40], **({} if repeatable else {"local.repeatable": False}))
    before = flags()
    with arithmetic(torch.device("cuda"), plan.settings.local.repeatable):
        assert flags() == (repeatable,) * 2 + (not repeatable,) * 3
    assert flags() == before
    assert describe_run(plan, [{"collapsed": 0}], 0, 0)["repeatable"] is repeatable


def test_under_float16_a_row_does_not_depend_on_an_overflow_in_the_job_before():
    model = nn.Linear(4, 3)
    engine, start = LightningEngine(model, LocalSettings(epochs=1, precision="bf16-mixed")), flatten(model)
    # Lightning itself offers float16 on a GPU only.
    engine.trainer.strategy.precision_plugin = MixedPrecision("16-mixed", "cpu")
    job, overflowing = (make_job(100, key, (4,), dtype=torch.float32) for key in (0, 1))
    for each, factor in (job, 10), (overflowing, 1e4):
        each.samples.x.mul_(factor)
    first, _, again = engine.train(start, [job, overflowing, job]).parameters
    assert first.equal(again) and not first.equal(start.parameters)


def test_whole_runs_on_another_device_leave_no_tensor_behind(tmp_path):
    result = subprocess.run(
        [sys.executable, "-m", "tests.local.other_device", tmp_path], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
