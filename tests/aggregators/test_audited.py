import math
from dataclasses import replace

import numpy as np
import pytest
import torch

from fedqv.aggregators import AuditedFedQV
from fedqv.aggregators.quadratic import audit
from fedqv.core.errors import ConfigError
from tests.aggregators.helpers import close, noise, reports_of

WIDTH = 400
MODEL = torch.eye(WIDTH)[0]


def strangers(round, parties=range(5), **rest):
    """Updates of length 1, at right angles to the model and to those of every other party and round."""
    rows = torch.eye(WIDTH)[1 + len(parties) * round :][: len(parties)].clone()
    return reports_of(rows, parties=list(parties), global_model=MODEL, round=round, **rest)


def test_a_vote_is_the_size_over_the_median_as_far_as_the_budget_goes():
    sizes = torch.tensor([50, 100, 100, 150, 300])
    reports = strangers(1, sizes=sizes)
    reports.updates.mul_(sizes.sqrt()[:, None] / 10)
    outcome = AuditedFedQV()(reports)
    close(outcome.details["vote"], [0.5, 1, 1, 1.5, 2])
    close(outcome.details["budget"], [3.75, 3, 3, 1.75, 0])
    close(outcome.weights, torch.tensor([0.5, 1, 1, 1.5, 2]) / 6)
    # Five reports put the radius at twice the shortest update, which cuts the longest from √3 to √2.
    close(outcome.update[6:11], outcome.weights * torch.tensor([0.5, 1, 1, 1.5, 2]).sqrt())


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({6: math.e}, {7: 1}, [1 / 0.2, 0]),
        ({6: 1 / math.e}, {7: 1}, [1 / 0.2, 0]),
        ({6: 0.8, 0: -0.6}, {7: 1}, [0.6 / 0.02, 0]),
        ({6: 0.8, 0: 0.6}, {7: 1}, [0, 0]),
        ({6: 1}, {6: 0.6, 7: 0.8}, [-math.log(0.4) / 0.06] * 2),
        ({6: 1}, {6: 1}, [math.inf] * 2),
        ({6: 0.8 * math.e, 0: -0.6 * math.e}, {7: 1}, [math.hypot(5, 30), 0]),
    ],
    ids=["long", "short", "against the model", "with the model", "alike", "copies", "two offences"],
)
def test_the_suspicion_of_each_offence(first, second, expected):
    reports = strangers(1)
    for row, values in enumerate([first, second]):
        reports.updates[row] = 0
        reports.updates[row, list(values)] = torch.tensor(list(values.values()), dtype=torch.float32)
    outcome = AuditedFedQV()(reports)
    close(outcome.details["suspicion"], [*expected, 0, 0, 0], atol=1e-4)
    assert (outcome.weights > 0).tolist() == [value <= 4 for value in [*expected, 0, 0, 0]]


def test_a_debt_is_capped_and_must_be_paid_off_before_the_next_vote():
    rule, history = AuditedFedQV(), []
    for round, offends in enumerate([0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0], 1):
        reports = strangers(round)
        reports.updates[0] *= 100**offends
        details = rule(reports).details
        history.append((details["budget"][0].item(), details["vote"][0].item()))
    budgets, votes = zip(*history, strict=True)
    assert budgets == (3, 6, 7, -4, -8, -12, -12, -8, -4, 0, 3)
    assert votes == (1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 1)


def test_resembling_another_partys_earlier_update_fails_but_ones_own_does_not():
    rule, earlier, later = AuditedFedQV(), strangers(1), strangers(2)
    rule(earlier)
    later.updates[0], later.updates[1] = earlier.updates[0], earlier.updates[4]
    assert (rule(later).weights > 0).tolist() == [True, False, True, True, True]


def test_a_round_with_a_majority_of_attackers_is_judged_by_the_rounds_before():
    rule = AuditedFedQV()
    for round in range(1, 5):
        rule(strangers(round, range(10 * round, 10 * round + 10)))
    reports = strangers(5, range(10), sizes=[1e12] * 4 + [100] * 6)
    reports.updates[4:8] *= 50
    close(rule(reports).weights, [0] * 8 + [0.5] * 2)


def test_attackers_who_win_the_first_round_move_the_model_little_and_lose_it_again():
    rule, reports = AuditedFedQV(), strangers(1, range(10))
    reports.updates[:7] *= 1000
    first = rule(reports)
    assert first.weights[:7].sum() == pytest.approx(1)
    assert first.update.norm() <= 2
    for round in range(2, 12):
        reports = strangers(round, [*range(3), *range(7, 14)])
        reports.updates[:3] *= 1000
        last = rule(reports)
    close(last.weights, [0] * 3 + [1 / 7] * 7)


@pytest.mark.parametrize("seed", range(5))
def test_neither_scores_nor_the_scale_of_updates_or_sizes_change_the_weights(seed):
    first, second = AuditedFedQV(), AuditedFedQV()
    for round in range(1, 8):
        updates = noise(10, 300, seed=100 * seed + round) * noise(10, 1, seed=round).mul(0.5).exp()
        reports = reports_of(updates, 50 + 10 * torch.arange(10), global_model=noise(300), round=round)
        other = replace(reports, updates=updates / 1024, sizes=reports.sizes * 64, scores=-reports.scores)
        close(second(other).weights, first(reports).weights, atol=1e-12)


@pytest.mark.parametrize(("per_round", "kept"), [(10, 50), (3, 51), (60, 120)])
def test_the_memory_is_bounded_and_holds_at_least_one_earlier_round(per_round, kept):
    rule = AuditedFedQV()
    for round in range(20):
        rule(reports_of(noise(per_round, 30, seed=round)))
    assert len(rule.state_dict()["recent"]["party"]) == kept


def test_the_sketch_of_a_large_model_keeps_cosines_even_when_updates_repeat_at_its_width():
    width = 6 * audit.SKETCH_WIDTH
    updates = noise(3, width).abs()
    updates[2] = noise(audit.SKETCH_WIDTH).repeat(6) * torch.tensor([1, -1]).repeat_interleave(width // 2)
    sketch = audit.measure(reports_of(updates), None).sketch
    assert sketch.shape == (3, audit.SKETCH_WIDTH)
    close(sketch @ sketch.T, torch.cosine_similarity(updates[:, None], updates[None], dim=2), atol=0.03)


@pytest.mark.parametrize("seed", range(20))
def test_the_shortest_half_and_the_quantile_against_search_and_numpy(seed):
    random = np.random.default_rng(seed)
    values, weights = random.normal(size=12), random.random(12) * (random.random(12) < 0.8)
    holding = [
        (high - low, low, high)
        for low in values
        for high in values
        if weights[(low <= values) & (values <= high)].sum() > weights.sum() / 2
    ]
    tensors = torch.from_numpy(values), torch.from_numpy(weights)
    assert audit.shortest_half(*tensors) == min(holding)[1:]
    assert audit.quantile(*tensors, 0.3) == np.quantile(values, 0.3, weights=weights, method="inverted_cdf")


@pytest.mark.parametrize("tolerance", [0, -1, math.nan, math.inf])
def test_a_bad_tolerance_is_refused(tolerance):
    with pytest.raises(ConfigError, match=r"AuditedFedQV\.tolerance must be a positive number"):
        AuditedFedQV(tolerance)
