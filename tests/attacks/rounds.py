"""Made-up rounds for the attack tests."""

import numpy as np
import torch

from fedqv.aggregators import FedAvg
from fedqv.attacks import Knowledge, Scene
from fedqv.core.reports import Reports, similarity_scores
from fedqv.core.samples import Samples
from fedqv.testing import toy_scene

SPLITS = [(1, 9), (3, 7), (6, 4), (9, 1), (10, 0), (1, 1), (1, 0)]
"""(attackers, honest parties) in a round."""


def make_scene(**changes):
    settings = {
        "round": 3,
        "last_round": 10,
        "seed": 0,
        "population": 100,
        "attackers": tuple(range(10)),
        "classes": 10,
        "global_model": torch.ones(4),
        "last_update": None,
    }
    settings |= changes
    return Scene(**{"model": toy_scene(parameters=len(settings["global_model"])).model} | settings)


def make_knowledge(own, benign=(), model=None, sizes=None, parties=None, similarity="cosine", **scene):
    """Attackers are parties 0, 1, … unless named; honest parties are 50, 51, …"""
    own = torch.as_tensor(own, dtype=torch.float32)
    benign = torch.as_tensor(benign, dtype=torch.float32).reshape(-1, own.shape[1])
    model = torch.ones(own.shape[1]) if model is None else torch.as_tensor(model, dtype=torch.float32)

    def reports(updates, ids, claimed):
        scores = similarity_scores(updates, model, similarity)
        return Reports(updates, torch.tensor(claimed, dtype=torch.float64), scores, torch.tensor(ids).long(), model)

    return Knowledge(
        make_scene(global_model=model, **scene),
        reports(own, parties or range(len(own)), sizes or [100 + 50 * row for row in range(len(own))]),
        reports(benign, range(50, 50 + len(benign)), [100] * len(benign)),
        similarity,
        FedAvg(),
    )


def random_knowledge(attackers, honest, seed=0, scale=1e-2, width=200, **more):
    """Updates of about this scale with a common drift, beside weights of about 0.05."""
    random = np.random.default_rng(seed)
    updates = scale * (0.3 * random.normal(size=width) + random.normal(size=(attackers + honest, width)))
    return make_knowledge(updates[:attackers], updates[attackers:], 0.05 * random.normal(size=width), **more)


def known_updates(knowledge, knows="benign"):
    """What an informed attack should work from, in float64."""
    own, benign = knowledge.own.updates, knowledge.benign.updates
    return (benign if knows == "benign" and len(benign) >= min(len(own), 2) else own).double().numpy()


def make_images(count=20, shape=(1, 28, 28)):
    """Grey, so that both black and white trigger pixels show."""
    return Samples(torch.full((count, *shape), 0.5), torch.arange(count) % 2)


def make_classes():
    """Every class, with images of as many shades as samples."""
    return Samples(torch.linspace(0, 1, 40).view(-1, 1, 1, 1).repeat(1, 1, 28, 28), torch.arange(40) % 10)
