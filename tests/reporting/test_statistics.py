import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from fedqv.reporting.compare.statistics import paired_difference, summarize

PAIRS = st.lists(st.tuples(st.integers(0, 10_000), st.integers(0, 10_000)), min_size=2, max_size=8)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(PAIRS.filter(lambda pairs: len({ours - theirs for ours, theirs in pairs}) > 1), st.sampled_from([0.9, 0.95]))
def test_agrees_with_scipy(pairs, level):
    ours, theirs = ([pair[side] / 100 for pair in pairs] for side in (0, 1))
    assert summarize(ours).standard_error == pytest.approx(pd.Series(ours).sem(), abs=1e-9)
    difference = paired_difference(dict(enumerate(ours)), dict(enumerate(theirs)), level)
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_rel(ours, theirs).confidence_interval(level))


def test_pairs_by_seed_and_not_by_position():
    difference = paired_difference(pd.Series({2: 13.0, 1: 22.0, 7: 99.0, 3: math.nan}), {1: 20, 2: 10, 3: 1, 5: 0})
    assert (difference.mean, difference.pairs) == (2.5, 2)


def test_one_pair_has_no_interval_and_shows_nothing():
    difference = paired_difference({0: 1}, {0: 3})
    assert difference.text() == "−2.00"
    assert not difference.excludes_zero
    assert paired_difference({0: 1}, {1: 3}).text() == "–"


def test_a_diverged_loss_is_printed_and_a_missing_one_is_not_counted():
    assert summarize([1e200, 3e200]).text() == "2.00e+200 ± 1.00e+200"
    assert summarize([math.inf, 1]).text() == "inf"
    assert summarize([math.nan, 1]).seeds == 1
