"""The oracle: a round as the simulator plays it, with none of the integration's code."""

import copy

import torch

from fedqv.aggregators import Server
from fedqv.core.reports import Reports, similarity_scores
from fedqv.core.samples import Samples
from fedqv.models.flat import FlatModel, flatten, load_flat, trainable, write
from tests.aggregators.helpers import noise

SERVER_DATA = Samples(noise(12, 4), torch.arange(12) % 3)


def means(model, round):
    return Server(lambda: copy.deepcopy(model), lambda: SERVER_DATA, round)


def simulate_broadcast(aggregator, model, round):
    if (change := aggregator.before_round(means(model, round))) is not None:
        write(trainable(model), flatten(model).parameters + change)


def simulate_round(aggregator, model, trained, sizes, nodes, round, server=None):
    """Aggregate the trained models into `model`, and return the outcome."""
    start = flatten(model)
    parameters, buffers, counters = map(torch.stack, zip(*map(flatten, trained), strict=True))
    updates = parameters - start.parameters
    reports = Reports(
        updates=updates,
        sizes=torch.tensor(sizes).double(),
        scores=similarity_scores(updates, start.parameters, aggregator.similarity),
        parties=torch.tensor(nodes, dtype=torch.uint64).view(torch.int64),
        global_model=start.parameters,
        round=round,
        buffers=buffers if buffers.numel() else None,
        layers=tuple(parameter.numel() for parameter in trainable(model)),
        server=means(model, round),
        server_update=None if server is None else flatten(server).parameters - start.parameters,
    )
    outcome = aggregator(reports)
    if not outcome.empty:
        kept = start.buffers if outcome.buffers is None else outcome.buffers
        load_flat(model, FlatModel(start.parameters + outcome.update, kept, counters.amax(dim=0)))
    return outcome
