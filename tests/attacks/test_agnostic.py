import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from fedqv.attacks import MinMax, MinSum, QVAdaptive
from tests.attacks.rounds import SPLITS, known_updates, make_knowledge, random_knowledge


def min_max_load(point, known):
    """1 on the bound."""
    return cdist([point], known).max() / cdist(known, known).max()


def min_sum_load(point, known):
    return cdist([point], known, "sqeuclidean").sum() / cdist(known, known, "sqeuclidean").sum(axis=1).max()


def bisect(load, known, centre, push):
    low, high = 0.0, 1e3
    for _ in range(80):
        middle = (low + high) / 2
        low, high = (middle, high) if load(centre + middle * push, known) <= 1 else (low, middle)
    return centre + low * push


BOUNDS = [(MinMax, min_max_load), (MinSum, min_sum_load)]


@pytest.mark.parametrize(("attack", "load"), BOUNDS)
@pytest.mark.parametrize("direction", ["std", "unit", "sign"])
@pytest.mark.parametrize(
    ("attackers", "honest", "knows"),
    [(1, 9, "benign"), (3, 7, "benign"), (8, 2, "benign"), (9, 1, "benign"), (10, 0, "benign"), (3, 7, "own")],
)
def test_closed_form_equals_a_bisection(attack, load, direction, attackers, honest, knows):
    knowledge = random_knowledge(attackers, honest, scale=1e-5)
    known = known_updates(knowledge, knows)
    mean = known.mean(axis=0)
    push = {"std": known.std(axis=0, ddof=1), "unit": mean / np.linalg.norm(mean), "sign": np.sign(mean)}[direction]
    sent = attack(knows=knows, direction=direction).poison_updates(knowledge)
    expected = bisect(load, known, mean, -push)
    np.testing.assert_allclose(sent, np.tile(expected, (attackers, 1)), rtol=1e-6, atol=1e-14)


@pytest.mark.parametrize(("attack", "load"), BOUNDS)
@given(seed=st.integers(0, 999), honest=st.integers(2, 9), scale=st.sampled_from([1e-20, 1e-5, 1.0, 1e30]))
def test_bound_is_tight_at_any_scale(attack, load, seed, honest, scale):
    knowledge = random_knowledge(2, honest, seed, scale)
    assert load(attack().poison_updates(knowledge)[0].numpy(), known_updates(knowledge)) == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize(("attack", "expected"), [(MinMax, 1.0), (MinSum, 0.0)])
def test_by_hand(attack, expected):
    # The mean is 3. Min-Max may go 5 from 6, and Min-Sum 3 from the mean, as 6 does.
    sent = attack().poison_updates(make_knowledge([[9.0]], [[1.0], [2.0], [6.0]]))
    assert sent.item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("attack", [MinMax, MinSum])
@pytest.mark.parametrize("direction", ["std", "unit", "sign"])
@pytest.mark.parametrize("copies", [1, 3])
def test_without_spread_the_known_update_is_sent(attack, direction, copies):
    knowledge = make_knowledge([[0.1, -0.7]] * copies)
    assert torch.equal(attack(direction=direction).poison_updates(knowledge), knowledge.own.updates)


@pytest.mark.parametrize(("attackers", "honest"), SPLITS)
def test_qv_adaptive_equals_a_bisection_over_whole_models(attackers, honest):
    knowledge = random_knowledge(attackers, honest, scale=1e-5)
    start = knowledge.scene.global_model.double().numpy()
    models = start + knowledge.own.updates.numpy()
    mean = np.average(models, axis=0, weights=np.sqrt(knowledge.own.sizes.numpy()))
    expected = bisect(min_max_load, np.vstack([models, start]), mean, -np.sign(mean - start)) - start
    sent = QVAdaptive().poison_updates(knowledge)
    np.testing.assert_allclose(sent, np.tile(expected, (attackers, 1)), rtol=1e-6, atol=1e-14)


def test_qv_adaptive_reports_the_midpoint_of_the_finite_clean_scores():
    knowledge = make_knowledge([[1.0], [2.0], [7.0], [np.nan]], [[30.0]], similarity="l2")
    attack = QVAdaptive()
    assert attack.report_scores(knowledge, attack.poison_updates(knowledge)).tolist() == [-4.0] * 4
