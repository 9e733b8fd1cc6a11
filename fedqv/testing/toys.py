"""Tiny rounds to try things on."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import nn

from fedqv.aggregators.averages import FedAvg
from fedqv.aggregators.server import Server
from fedqv.attacks.base import Knowledge, Scene
from fedqv.core.reports import Reports, similarity_scores
from fedqv.core.samples import Samples


def toy_reports(
    updates: Sequence[Sequence[float]], sizes: Sequence[float] | None = None, scores: Sequence[float] | None = None
) -> Reports:
    """A round of parties 0, 1, … and a global model of ones.

    Args:
        updates: A row for each party.
        sizes: Left out, all are 100.
        scores: Left out, the true cosines.

    Examples:
        >>> toy_reports([[1, 2], [3, 4]]).parties.tolist()
        [0, 1]
    """
    rows = torch.tensor(updates, dtype=torch.float32)
    model = torch.ones(rows.shape[1])
    claimed = similarity_scores(rows, model) if scores is None else torch.tensor(scores, dtype=torch.float64)
    counts = torch.tensor(sizes or [100] * len(rows), dtype=torch.float64)
    return Reports(rows, counts, claimed, torch.arange(len(rows)), model)


def toy_models(updates: Sequence[Sequence[float]]) -> Reports:
    """`toy_reports` with a server, whose samples are all of class 0. The logits are the model's parameters.

    Args:
        updates: A row for each party, with a value for each class.

    Examples:
        >>> toy_models([[1, 2]]).server.model()(torch.ones(1)).tolist()
        [1.0, 1.0]
    """
    reports, samples = toy_reports(updates), Samples(torch.ones(2, 1), torch.zeros(2, dtype=torch.int64))
    return replace(reports, server=Server(partial(_ones, len(reports.global_model)), lambda: samples))


def toy_scene(attackers: int = 1, parameters: int = 1) -> Scene:
    """The only round of a federation of 100 parties and 10 classes, with a global model of ones.

    Args:
        attackers: How many there are. They are parties 0, 1, …
        parameters: The size of the model.
    """
    return Scene(
        1, 1, 0, 100, tuple(range(attackers)), 10, torch.ones(parameters), None, model=partial(_ones, parameters)
    )


def toy_knowledge(own: Sequence[Sequence[float]], benign: Sequence[Sequence[float]] = ()) -> Knowledge:
    """What attackers know in `toy_scene`, against FedAvg.

    Args:
        own: The attackers' clean updates.
        benign: The honest parties' updates.

    Examples:
        >>> toy_knowledge(own=[[0]], benign=[[1], [3]]).benign.parties.tolist()
        [1, 2]
    """
    reports = toy_reports([*own, *benign])
    attacks = reports.parties < len(own)
    scene = toy_scene(len(own), len(reports.global_model))
    return Knowledge(scene, reports.select(attacks), reports.select(~attacks), "cosine", FedAvg())


def _ones(parameters: int) -> nn.Module:
    model = nn.utils.skip_init(nn.Linear, 1, parameters, bias=False)
    nn.init.ones_(model.weight)
    return model
