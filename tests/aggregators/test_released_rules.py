import math

import pytest
import torch

from fedqv.aggregators import FedQV, ReleasedFedQV, ReleasedMultiKrum, ReleasedReputation, ReleasedTrimmedMean
from fedqv.aggregators.quadratic.reputation import Reputation
from tests.aggregators.helpers import close, random_reports, reports_of


def test_multi_krum_keeps_the_members_of_the_closest_pairs():
    # The four closest pairs are (0, 1), (3, 4), (1, 2) and (0, 2); of their members, the first three stay.
    outcome = ReleasedMultiKrum()(reports_of([0, 1, 4, 20, 22, 50]))
    close(outcome.weights, [1 / 3, 1 / 3, 0, 1 / 3, 0, 0])
    close(outcome.update, [7])


def test_identical_attackers_shrink_multi_krums_selection():
    # The six pairs among the four copies all count as the first, and fill the walk.
    close(ReleasedMultiKrum()(reports_of([0, 9, 9, 9, 9, 1, 3])).weights, [0, 0.5, 0.5, 0, 0, 0, 0])


def test_the_trimmed_mean_keeps_the_parties_of_middling_distance():
    # The sums are 126, 95, 63, 62 and 266, with median 95: the most central party goes, and so does the outlier.
    outcome = ReleasedTrimmedMean()(reports_of([0, 1, 3, 4, 10]))
    close(outcome.weights, [1 / 3, 1 / 3, 1 / 3, 0, 0])


def with_outliers(columns, layers, outlying):
    """Five parties on one line in every column, except that the last lies far off it in some."""
    updates = torch.tensor([0.0, 1, 3, 4, 6.5])[:, None].repeat(1, columns)
    updates[4, outlying] = 100
    return reports_of(updates, layers=layers)


def test_outliers_raise_the_reputation_and_are_rectified():
    reports = with_outliers(4, (4,), [0])
    reputations, rectified = ReleasedReputation().assess(reports)
    close(reputations, [0.2 / 4] * 4 + [0.7 / 4])
    close(rectified[4], [6.5] * 4)
    close(ReleasedReputation()(reports).weights, [0, 0, 0, 0, 1])


@pytest.mark.parametrize(("column", "counted"), [(1999, 0), (2000, 1), (3999, 1), (4000, 0), (6000, 1)])
def test_only_the_last_block_of_each_tensor_is_counted(column, counted):
    reputations, rectified = ReleasedReputation().assess(with_outliers(6003, (4000, 2003), [column]))
    close(reputations[4], (0.5 * counted + 0.2) / (0.5 * 2003 + 2), atol=1e-12)
    assert rectified[4, column] == 6.5


def test_the_bare_vote_is_fedqv_with_the_authors_final_arguments():
    ours, bare = FedQV(budget=3, charge="credits", penalty=False, on_empty="uniform"), ReleasedFedQV(budget=3)
    for seed in range(8):
        reports = random_reports(seed=seed)
        expected, found = ours(reports), bare(reports)
        assert found.update.equal(expected.update) and found.details["budget"].equal(expected.details["budget"])


class Given(Reputation):
    def assess(self, reports):
        return torch.tensor([0.0, 0.1, 0.5, 0.95, 1.0]), 2 * reports.updates


CREDIT = 1 + math.log(2)


@pytest.mark.parametrize(
    ("reward", "payments", "budgets"),
    [
        ("high", [0, 0, CREDIT, CREDIT + 0.95, 1], [0, 0, 30 - CREDIT, 30 - CREDIT, 30]),
        ("low", [0, CREDIT, CREDIT + 0.5, CREDIT, 0], [30, 30 - CREDIT, 30 - CREDIT, 30 - CREDIT, 30]),
        ("none", [0, CREDIT, CREDIT, CREDIT, 0], [30, 30 - CREDIT, 30 - CREDIT, 30 - CREDIT, 30]),
    ],
)
def test_reputation_changes_credits_and_budgets(reward, payments, budgets):
    reports = reports_of([1, 1, 1, 1, 1], sizes=[4] * 5, scores=[0, 0.5, 0.5, 0.5, 1])
    outcome = ReleasedFedQV(reputation=Given(), reward=reward)(reports)
    close(outcome.details["vote"], [2 * math.sqrt(payment) for payment in payments])
    close(outcome.details["budget"], budgets)
    close(outcome.update, [2])


def test_after_a_defence_the_chosen_vote_alone_and_sizes_do_not_count():
    reports = reports_of([0, 1, 2, 3, -50, 70], sizes=[1, 1, 900, 1, 1, 1], scores=[0, 0.15, 0.5, 1, -1, 0.5])
    outcome = ReleasedFedQV(theta=0.1, defence=ReleasedTrimmedMean())(reports)
    votes = torch.tensor([0, math.sqrt(1 - math.log(0.15)), math.sqrt(CREDIT), 0, 0, 0])
    close(outcome.weights, votes / votes.sum())
    close(outcome.details["budget"], 30 - votes.square(), atol=1e-5)
