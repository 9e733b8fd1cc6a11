"""The checks that need a real GPU: `make test-gpu`."""

import pytest
import torch

from fedqv import fit
from fedqv.local.engines.lightning import LightningEngine
from fedqv.local.engines.stacked.engine import StackedEngine
from fedqv.local.settings import LocalSettings
from fedqv.models import CNN, ResNet18
from fedqv.models.flat import flatten
from tests.helpers import TINY, tables, tiny
from tests.local.architectures import CLASSES, generated, make_job

pytestmark = pytest.mark.gpu
LOCAL = LocalSettings(epochs=5, batch_size=6, lr=0.002)


@pytest.mark.parametrize("engine", [LightningEngine, StackedEngine])
@pytest.mark.parametrize("seed", range(4))
def test_cuda_trains_and_predicts_as_the_cpu_does(engine, seed):
    model, shape = generated(seed)
    start = flatten(model)
    mask = torch.arange(len(start.parameters)) % 2.0
    jobs = [make_job(count, key, shape, mask if key == 1 else None) for key, count in enumerate((14, 27, 4))]
    on_gpu, on_cpu = engine(model, LOCAL, "cuda"), LightningEngine(model, LOCAL)
    torch.testing.assert_close(on_gpu.train(start, jobs), on_cpu.train(start, jobs), rtol=1e-6, atol=1e-7)
    torch.testing.assert_close(*(each.predict(start, [jobs[0].samples.x]) for each in (on_gpu, on_cpu)))


@pytest.mark.parametrize("engine", [LightningEngine, StackedEngine])
@pytest.mark.parametrize("network", [CNN, ResNet18])
def test_a_fresh_engine_gives_the_bits_of_a_used_one(engine, network):
    """A resumed run depends on it. A fresh stack takes its first steps without graphs."""
    model = network((3, 32, 32), CLASSES)
    jobs = [make_job(count, count, (3, 32, 32), dtype=torch.float32) for count in (20, 32)]
    trainer = engine(model, LOCAL, "cuda")
    first, again = (trainer.train(flatten(model), jobs) for _ in range(2))
    torch.testing.assert_close(first, again, rtol=0, atol=0)
    assert engine is LightningEngine or trainer.stacks[2].graphs._graphs


@pytest.mark.parametrize("engine", ["lightning", "stacked"])
def test_a_run_has_the_same_bytes_alone_and_in_a_grid_and_a_cpu_grid_may_follow(engine, tmp_path):
    settings = TINY | {"engine": engine, "accelerator": "cuda", "model": "cnn", "attack": "Neurotoxin"}
    [alone] = fit(settings, out=tmp_path / "alone")
    in_grid, _ = fit(settings, out=tmp_path / "grid", workers=2, grid={"seed": [0, 1]})
    assert tables(alone) == tables(in_grid) and alone.manifest["repeatable"]
    assert len(tiny(tmp_path / "cpu", engine="lightning", workers=2, grid={"seed": [0, 1]})) == 2


def test_float16_rows_depend_on_their_own_job_alone():
    model = CNN((3, 32, 32), CLASSES)
    job, overflowing = (make_job(30, key, (3, 32, 32), dtype=torch.float32) for key in (0, 1))
    overflowing.samples.x.mul_(1e4)
    engine = LightningEngine(model, LocalSettings(precision="16-mixed"), "cuda")
    first, _, again = engine.train(flatten(model), [job, overflowing, job]).parameters
    assert first.equal(again)
