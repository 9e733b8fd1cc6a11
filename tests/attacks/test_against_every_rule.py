"""Every attack meets every rule, on a small made-up round."""

from dataclasses import replace

import pytest
import torch

from fedqv.attacks import ATTACKS
from fedqv.federation.adversary import Adversary
from tests.aggregators.helpers import QUICK_RULES, noise, random_reports
from tests.attacks.rounds import make_scene


@pytest.mark.parametrize("attack", ATTACKS)
def test_the_round_ends_with_a_finite_update(attack):
    for name, make_rule in QUICK_RULES.items():
        rule, adversary = (
            make_rule(),
            Adversary(ATTACKS[attack](**({"trials": 2} if "Optimised" in attack else {})), (0, 1, 2), (1, 2)),
        )
        for round in 1, 2:
            reports = random_reports(seed=round, round=round)
            reports = replace(reports, server_update=noise(50) if rule.needs_server_update else None)
            scene = make_scene(round=round, last_round=2, global_model=reports.global_model)
            outcome = rule(adversary.rewrite(reports, torch.arange(10) < 3, scene, rule))
            assert outcome.update.isfinite().all(), name
            assert not outcome.details["screened"][3:].any(), name
