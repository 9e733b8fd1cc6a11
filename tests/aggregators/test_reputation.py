import math
from statistics import median

import pytest
import torch

from fedqv.aggregators import Reputation
from fedqv.aggregators._math.residuals import rectify
from tests.aggregators.helpers import close, noise, reports_of


def by_the_definition(y, parties, tolerance=2.0):
    """One coordinate's line and confidences, in plain Python."""
    n = len(y)
    order = sorted(range(n), key=lambda i: (y[i], parties[i]))
    x = [order.index(i) - (n - 1) / 2 for i in range(n)]
    slope = median(median((y[j] - y[i]) / (x[j] - x[i]) for j in range(n) if j != i) for i in range(n))
    line = [median(y) + slope * rank for rank in x]
    residuals = [abs(value - fit) for value, fit in zip(y, line, strict=True)]
    scale = 1.4826 * (1 + 5 / (n - 1)) * median(sorted(residuals)[1:]) + 1e-7
    limits = [tolerance * math.sqrt(2 / n * (1 - 1 / n - 12 * rank**2 / (n**3 - n))) * scale for rank in x]
    return line, [min(1, limit / r) if r else 1 for limit, r in zip(limits, residuals, strict=True)]


def test_the_worked_example_has_the_confidence_0_017839():
    column, parties = torch.tensor([[0.0], [1], [3], [4], [100]]), torch.arange(5)
    assert by_the_definition(column.flatten().tolist(), range(5))[1] == pytest.approx([1, 1, 1, 1, 0.017839], abs=1e-6)
    assert rectify(column, parties, 2, 0.01784)[0].flatten().tolist() == [0, 1, 3, 4, 6.5]
    assert rectify(column, parties, 2, 0.01783)[0].equal(column)


@pytest.mark.parametrize("count", [3, 4, 5, 10, 17])
def test_the_compiled_loop_follows_the_definition_with_ties_and_across_tiles(count):
    updates, parties = noise(count, 150, seed=count) ** 5, noise(count, seed=1).argsort()
    updates[:2, :30] = 50
    updates[:, 120:] = updates[:, 120:].round()
    fits = [by_the_definition(column, parties.tolist(), 1.0) for column in updates.T.tolist()]
    line, confidence = torch.tensor(fits, dtype=torch.float64).permute(1, 2, 0)
    outlying = confidence < 0.3
    rectified, outliers = rectify(updates, parties, 1.0, 0.3)
    # Of three points, the outer two always lie equally far from the line.
    assert bool(outlying.any()) == (count > 3)
    assert outliers.equal(outlying.sum(dim=1))
    torch.testing.assert_close(rectified, torch.where(outlying, line.float(), updates))


def test_subjective_logic_weighs_an_outlier_more_than_a_sound_value():
    updates = torch.tensor([[0, 1, 3, 4, 100], [0, 1, 2, 3, 4]]).T
    close(Reputation().assess(reports_of(updates))[0], [1.6 / 2.6] * 4 + [1.3 / 3])


class Told(Reputation):
    def assess(self, reports):
        return reports.scores, reports.updates


def test_recent_reputations_fade_by_party_and_low_ones_count_as_zero():
    rule = Told(decay=math.log(2), window=2)
    for scores in ([1, 1, 0, 1], [0, 0.9, 0.3, 0.3]):
        rule(reports_of(torch.eye(4), scores=scores))
    outcome = rule(reports_of(torch.eye(4), scores=[0, 0.15, 0.9, 0], parties=[3, 2, 1, 0]))
    # Two thirds of the newest and a third of the one before: 0.1, 0.2, 0.9 and 0.
    close(outcome.details["reputation"], [1 / 9, 2 / 9, 1, 0])
    assert outcome.weights.tolist() == [0, 0, 1, 0]


def test_equal_reputations_share_equally_whatever_the_length_of_their_history():
    rule = Told()
    for count in range(3, 11):
        close(rule(reports_of([1] * count, scores=[0.7] * count)).weights, [1 / count] * count)
