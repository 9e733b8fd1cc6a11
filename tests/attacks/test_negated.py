import numpy as np
import pytest
from scipy.stats import trim_mean

from fedqv.attacks import NegatedModel
from tests.attacks.rounds import SPLITS, make_knowledge, random_knowledge


@pytest.mark.parametrize(("attackers", "honest"), [*SPLITS, (2, 5)])
def test_trimmed_mean_of_all_clean_models_is_negated(attackers, honest):
    knowledge = random_knowledge(attackers, honest)
    start = knowledge.scene.global_model.double().numpy()
    models = start + np.vstack([knowledge.own.updates, knowledge.benign.updates])
    sent = start + NegatedModel("trimmed_mean").poison_updates(knowledge).numpy()
    np.testing.assert_allclose(sent, np.tile(-trim_mean(models, 0.4), (attackers, 1)), atol=1e-7)


@pytest.mark.parametrize(("party", "picked"), [(0, 5.0), (99, 6.0)])
def test_krum_negates_the_lower_id_of_the_closest_pair(party, picked):
    knowledge = make_knowledge([[5.0]], [[-4.0], [6.0], [0.0], [2.0]], model=[10.0], parties=[party])
    assert 10 + NegatedModel("krum").poison_updates(knowledge).item() == -(10 + picked)


def test_krum_tells_tiny_distances_apart_beside_a_huge_update():
    knowledge = make_knowledge([[1e30]], [[0.0], [3e-5], [4e-5]], model=[0.05])
    assert NegatedModel("krum").poison_updates(knowledge).item() == pytest.approx(-0.10003, abs=1e-7)


@pytest.mark.parametrize("pick", ["krum", "trimmed_mean"])
def test_a_lone_attacker_that_knows_nothing_negates_its_own_model(pick):
    knowledge = make_knowledge([[5.0]], [[1.0], [1.0]], model=[10.0])
    assert NegatedModel(pick, knows="own").poison_updates(knowledge).item() == -25
