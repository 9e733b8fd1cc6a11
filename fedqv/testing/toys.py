"""Tiny rounds to try things on."""

from collections.abc import Sequence

import torch

from fedqv.aggregators.averages import FedAvg
from fedqv.attacks.base import Knowledge, Scene
from fedqv.core.reports import Reports, similarity_scores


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


def toy_scene(attackers: int = 1, parameters: int = 1) -> Scene:
    """The only round of a federation of 100 parties and 10 classes, with a global model of ones.

    Args:
        attackers: How many there are. They are parties 0, 1, …
        parameters: The size of the model.
    """
    return Scene(1, 1, 0, 100, tuple(range(attackers)), 10, torch.ones(parameters), None)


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
