"""What the fused engine's results do not show: bounds, denormals and the compile cache."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np

from fedqv.local.engines import compiler
from fedqv.local.engines.fused import training
from fedqv.local.engines.fused.layout import Layout, aligned_zeros
from fedqv.local.engines.fused.workspace import WORKSPACE

WITH_BOUNDS_CHECKS = """
import numba, numpy as np, pytest, torch
from fedqv.local.engine import Job
from fedqv.local.engines.fused.engine import FusedEngine
from fedqv.local.engines.fused.vectors import load_run, store
from fedqv.local.settings import LocalSettings
from fedqv.models import CNN
from fedqv.models.flat import flatten
from fedqv.core.samples import Samples

copy = numba.njit(lambda array, source, target: store(array, (target,), load_run(array, (source,))))
copy(np.zeros(32, np.float32), 16, 16)
for places in (17, 0), (0, 17), (-1, 0):
    with pytest.raises(IndexError):
        copy(np.zeros(32, np.float32), *places)

torch.manual_seed(0)
x = torch.randn(23, 1, 28, 28)
for classes, dropout, factor in (10, 0.0, 1), (62, 0.5, 1), (10, 0.99, 1), (10, 0.0, 1e15):
    model = CNN(classes=classes, dropout=dropout)
    start = flatten(model)._replace(parameters=flatten(model).parameters * factor)
    engine, samples = FusedEngine(model, LocalSettings(epochs=1)), Samples(x, classes - 1 - torch.arange(23) % classes)
    trained = engine.train(start, [Job(samples, 0), Job(samples, 1, torch.ones_like(start.parameters))])
    assert trained.parameters.isfinite().all() == (factor == 1)
    for corner in 0, 27:
        other = x.clone()
        other[..., corner, corner] = 3
        engine.predict(start, [x, other])
"""


def test_no_access_leaves_its_buffer():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_OPT": "0"}
    result = subprocess.run([sys.executable, "-c", WITH_BOUNDS_CHECKS], env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_an_unused_velocity_reaches_zero_without_becoming_denormal():
    layout = Layout(10)
    weights, velocity = layout.zeros(), layout.pack(np.ones(layout.size, np.float32))
    scratch = np.empty(0, np.float32), aligned_zeros(WORKSPACE, 1), np.empty(10, np.float32)
    data = np.zeros((1, 784), np.float32), np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros((1, 70), np.bool_)
    for _ in range(200):
        training.train_epoch(weights, velocity, *scratch, *data, 1.0, 1, 0.01, 0.5)
        sizes = np.abs(velocity.flat)
        assert sizes[sizes > 0].min() >= np.finfo(np.float32).smallest_normal
    assert not velocity.body["dense"].any()


def test_an_edit_to_any_file_renames_the_cache(tmp_path):
    copy = Path(shutil.copytree(Path(training.__file__).parent, tmp_path / "fused"))

    def cache_name():
        return compiler.kernel(eval(compile("lambda: 1", copy / "training.py", "eval"))).py_func.__qualname__

    before = cache_name()
    assert cache_name() == before
    (copy / "winograd.py").write_text("edited")
    assert cache_name() != before


def test_a_kernel_runs_where_no_cache_folder_is_writable(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(numba.core.caching._CacheLocator, "ensure_cache_path", refuse)
    kernel = compiler.kernel(lambda: 1)
    assert kernel() == 1
    assert kernel.stats.cache_path is None
