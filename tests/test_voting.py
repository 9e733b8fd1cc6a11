import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedqv.voting import cast_votes
from tests.aggregators.helpers import close

SCORES, SIZES, BUDGETS = [0, 0.25, 0.5, 0.875, 1], [100, 100, 200, 100, 50], [30] * 5
C1, C2 = 1 + math.log(4), 1 + math.log(2)


def vote(scores=SCORES, sizes=SIZES, budgets=BUDGETS, **arguments):
    return cast_votes(*(torch.tensor(values, dtype=torch.float64) for values in (scores, sizes, budgets)), **arguments)


def test_the_vote_by_hand():
    ballot = vote()
    close(ballot.votes, [0, 1.544764, 1.840189, 0, 0])
    close(ballot.budgets, [0, 27.613706, 26.613706, 28.866469, 29])
    close(ballot.weights, [0, 1.544764 / 3.384953, 1.840189 / 3.384953, 0, 0])


def test_sizes_in_samples_spend_the_whole_budget_at_once():
    ballot = vote(size_unit="samples")
    close(ballot.votes, [0, 30**0.5, 30**0.5, 0, 0])
    assert ballot.budgets[1:3].tolist() == [0, 0]


def test_charging_credits_leaves_the_size_out_of_the_bill():
    ballot = vote(budgets=[30, 1, 30, 30, 30], size_unit="samples", charge="credits")
    close(ballot.votes, [0, 10, (200 * C2) ** 0.5, 0, 0])
    close(ballot.budgets[1:3], [0, 30 - C2])


def test_without_the_penalty_only_voters_pay():
    close(vote(penalty=False).budgets, [30, 30 - C1, 30 - 2 * C2, 30, 30])


def test_the_credit_offset_leaves_the_penalty_alone():
    ballot = vote(credit_offset=0)
    close(ballot.credits, [0, math.log(4), math.log(2), 0, 0])
    close(ballot.budgets[4], 29)


def test_the_edges_of_the_band_are_outside_it():
    assert vote(scores=[0, 0.25, 0.5, 0.75, 1], theta=0.25).weights.tolist() == [0, 0, 1, 0, 0]
    assert (vote(theta=0).votes > 0).tolist() == [False, True, True, True, False]


def test_equal_scores_all_vote_unless_theta_is_a_half():
    close(vote([0.9] * 2, [5, 5], [30, 30]).votes, [C2**0.5] * 2)
    assert not vote([0.9] * 2, [5, 5], [30, 30], theta=0.5).weights.any()


def test_the_median_of_an_even_count_is_the_mean_of_the_middle_two():
    close(vote([1] * 4, [10, 10, 30, 40], [30] * 4).votes.square() / C2, [0.5, 0.5, 1.5, 2])


def test_scores_that_differ_beyond_float32_are_told_apart():
    assert vote([1 - 2e-12, 1 - 1e-12, 1], [1] * 3, [30] * 3).weights.tolist() == [0, 1, 0]


def test_a_false_size_is_capped_by_the_budget_unless_credits_are_charged():
    sizes = [100, 1e12, 200, 100, 50]
    close(vote(sizes=sizes).votes[1], 30**0.5)
    assert vote(sizes=sizes, charge="credits").weights[1] > 0.9999


def test_two_colluders_can_take_the_whole_vote():
    assert vote([-1, 0, 0.97, 0.98, 0.99]).weights.tolist() == [0, 1, 0, 0, 0]


def test_reputation_adds_to_budget_and_credit_or_takes_the_vote():
    ballot = vote(reputation=torch.tensor([1, 0.25, 0.5, 0.75, 0]))
    close(ballot.votes.square(), [1, 0, 2 * (C2 + 0.5), 0.75, 0])
    close(ballot.budgets, [0, 30, 30.5 - 2 * (C2 + 0.5), 28.866469, 29])


def test_a_round_without_parties_is_an_empty_ballot():
    assert vote([], [], []).weights.shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [math.nan, 0, 0, 0, 0]}, "scores must be finite"),
        ({"sizes": [math.inf, 1, 1, 1, 1]}, "sizes must be finite"),
        ({"budgets": [math.nan] * 5}, "budgets must be finite"),
        ({"sizes": [0, 1, 1, 1, 1]}, "sizes must be positive"),
        ({"budgets": [-1] * 5}, "budgets must not be negative"),
        ({"budgets": [30]}, "5 scores but 1 budgets"),
        ({"scores": [SCORES]}, "one dimension"),
        ({"theta": 0.6}, "theta"),
        ({"theta": math.nan}, "theta"),
        ({"size_unit": "mean"}, "size_unit"),
        ({"charge": "vote"}, "charge"),
        ({"credit_offset": -1}, "credit_offset"),
        ({"reputation": torch.full((5,), 2.0)}, "reputation must be between"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        vote(**arguments)


def rounds(score, size):
    party = st.tuples(score, size, st.floats(0, 100))
    return st.lists(party, min_size=1, max_size=12).map(lambda rows: torch.tensor(rows, dtype=torch.float64))


any_finite = st.floats(allow_nan=False, allow_infinity=False)
options = st.fixed_dictionaries(
    {
        "theta": st.floats(0, 0.5),
        "size_unit": st.sampled_from(["median", "samples"]),
        "charge": st.sampled_from(["votes", "credits"]),
        "penalty": st.booleans(),
        "credit_offset": st.sampled_from([0, 1]),
    }
)


@given(rounds(any_finite, st.floats(0, exclude_min=True, allow_infinity=False)), options)
def test_any_finite_input_gives_a_sound_ballot_and_is_left_untouched(rows, options):
    before = rows.clone()
    ballot = cast_votes(*rows.T, **options)
    assert rows.equal(before)
    assert ((ballot.budgets >= 0) & (ballot.budgets <= rows[:, 2])).all()
    assert (ballot.weights >= 0).all()
    close(ballot.weights.sum(), float(ballot.votes.any()), atol=1e-12)


@given(rounds(st.floats(-1, 1), st.floats(1, 1e4)), options, st.data())
def test_the_order_of_parties_is_irrelevant(rows, options, data):
    order = data.draw(st.permutations(range(len(rows))))
    ballot, shuffled = cast_votes(*rows.T, **options), cast_votes(*rows[order].T, **options)
    close(shuffled.weights, ballot.weights[order], atol=1e-12)
    close(shuffled.budgets, ballot.budgets[order], atol=1e-12)
