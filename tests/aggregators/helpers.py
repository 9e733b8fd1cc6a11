import copy
from functools import partial

import torch
from torch import nn

from fedqv.aggregators import AGGREGATORS, BackdoorIndicator, DeepSight, FLDetector, Server
from fedqv.core.reports import Reports, similarity_scores
from fedqv.core.samples import Samples
from fedqv.models.flat import write

QUICK_RULES = AGGREGATORS | {
    "DeepSight": partial(DeepSight, samples=20),
    "BackdoorIndicator": partial(BackdoorIndicator, samples=40, epochs=2),
    "FLDetector": partial(FLDetector, window=1, start=1),
}


def reports_of(updates, sizes=None, scores=None, parties=None, global_model=None, dtype=torch.float32, **rest):
    updates = torch.as_tensor(updates, dtype=dtype)
    updates = updates[:, None] if updates.ndim == 1 else updates
    count, columns = updates.shape
    global_model = torch.ones(columns, dtype=dtype) if global_model is None else global_model
    return Reports(
        updates=updates,
        sizes=torch.as_tensor([100] * count if sizes is None else sizes, dtype=torch.float64),
        scores=torch.as_tensor([0.5] * count if scores is None else scores, dtype=torch.float64),
        parties=torch.as_tensor(list(range(count)) if parties is None else parties, dtype=torch.int64),
        global_model=global_model,
        **rest,
    )


def noise(*shape, seed=0, dtype=torch.float32):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def random_reports(count=10, columns=50, seed=0, **rest):
    updates, global_model = 0.1 * noise(count, columns, seed=seed), noise(columns, seed=seed + 1000)
    sizes = 50 + 10 * torch.arange(count)
    rest = {"layers": (columns - 30, 25, 5)} | rest if columns > 30 else rest
    rest = {"global_model": global_model, "server": server_for(global_model)} | rest
    return reports_of(updates, sizes, similarity_scores(updates, global_model), **rest)


def server_for(global_model):
    """A model with that many parameters, of which all but the last layer's 30 idle, and 12 samples."""
    if len(global_model) <= 30:
        return None
    model = nn.Sequential(nn.Identity(), nn.utils.skip_init(nn.Linear, 5, 5))
    model[0].idle = nn.Parameter(torch.empty(len(global_model) - 30))
    write(model.parameters(), global_model)
    return Server(partial(copy.deepcopy, model), lambda: Samples(noise(12, 5), torch.arange(12) % 5))


def close(actual, expected, atol=1e-6):
    expected = torch.as_tensor(expected, dtype=torch.float64)
    torch.testing.assert_close(torch.as_tensor(actual).double(), expected, atol=atol, rtol=0, equal_nan=True)
