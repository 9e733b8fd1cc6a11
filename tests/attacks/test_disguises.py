from dataclasses import replace

import pytest
import torch

from fedqv.aggregators import AuditedFedQV, Median
from fedqv.attacks import Camouflage, Jitter, MinMax
from tests.aggregators.helpers import close
from tests.attacks.rounds import random_knowledge


def test_jitter_moves_each_copy_its_own_way_by_the_given_share_of_its_length():
    knowledge = random_knowledge(3, 7, width=5000)
    copies = MinMax().poison_updates(knowledge)
    added = Jitter(noise=0.25).poison_updates(knowledge) - copies
    close(added.norm(dim=1) / copies.norm(dim=1), [0.25] * 3)
    close(torch.corrcoef(added), torch.eye(3), atol=0.05)


def test_camouflage_has_the_honest_length_and_alignment():
    knowledge = random_knowledge(3, 7, width=5000)
    sent, honest = Camouflage(MinMax()).poison_updates(knowledge), knowledge.benign.updates
    model = knowledge.scene.global_model[None]
    close(sent.norm(dim=1), honest.norm(dim=1).median() * torch.tensor([1, 1.5, 2]).sqrt())
    close(torch.cosine_similarity(sent, model), torch.cosine_similarity(honest, model).median().expand(3))


def test_camouflage_sends_the_largest_dose_that_the_server_accepts():
    knowledge = random_knowledge(3, 7, width=5000)
    poison = MinMax().poison_updates(knowledge)

    def dose(rule):
        sent = Camouflage(MinMax()).poison_updates(replace(knowledge, probe=lambda reports: rule()(reports)))
        return torch.cosine_similarity(sent, poison).mean().item()

    # Honest neighbours have a cosine near 0.1, so 1 − dose² must stay above 0.9·exp(−4·0.06): a dose of 0.54.
    assert dose(AuditedFedQV) == pytest.approx(0.5, abs=0.03)
    assert dose(Median) == pytest.approx(1, abs=0.01)
