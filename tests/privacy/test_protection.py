import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fedqv.core.errors import ConfigError
from fedqv.privacy import PrivacySettings, protect
from tests.aggregators.helpers import close, noise


def protected(updates, parties=None, seed=0, round=1, **settings):
    updates = torch.as_tensor(updates, dtype=torch.float32)
    parties = torch.arange(len(updates)) if parties is None else torch.tensor(parties)
    return protect(updates, parties, PrivacySettings(**settings), seed, round)


def test_with_nothing_on_the_updates_pass_as_they_are():
    updates = noise(2, 3)
    assert protected(updates, encrypted=True) is updates


def test_clipping_shortens_only_what_is_too_long():
    close(protected([[3e30, 4e30], [0.3, 0.4], [0, 0]], clip=2), [[1.2, 1.6], [0.3, 0.4], [0, 0]])


def test_top_k_keeps_exactly_its_share_even_among_equals_and_at_least_one():
    assert protected([[1, -5, 3, 2], [1, 1, 1, 1]], top_k=0.5).tolist() == [[0, -5, 3, 0], [1, 1, 0, 0]]
    assert protected([[1, -5, 3]], top_k=0.01).tolist() == [[0, -5, 0]]


def test_noise_comes_after_clipping_and_before_sparsifying():
    zeros = torch.zeros(1, 20_000)
    noised = protected(zeros, clip=1e-3, noise=0.5)
    assert (noised.mean().item(), noised.std().item()) == pytest.approx((0, 0.5), abs=0.01)
    assert protected(zeros, noise=0.5, top_k=0.1).count_nonzero() == 2000


def test_noise_belongs_to_the_seed_the_round_and_the_party():
    zeros = torch.zeros(2, 5)
    drawn = protected(zeros, [3, 8], noise=1)
    assert protected(zeros[:1], [8], noise=1)[0].equal(drawn[1])
    assert (drawn[0] != drawn[1]).all()
    assert (protected(zeros, [3, 8], noise=1, seed=1) != drawn).all()
    assert (protected(zeros, [3, 8], noise=1, round=2) != drawn).all()


def test_a_diverged_update_is_not_made_to_look_sound():
    close(protected([[math.nan, 5], [math.inf, 1]], clip=1, top_k=0.5), [[math.nan, 5], [math.inf, 1]])


@given(st.integers(0, 99), st.floats(1e-3, 10), st.floats(0.01, 1))
def test_clipping_and_sparsifying_bound_the_norm_and_leave_the_input_alone(seed, clip, share):
    updates = noise(3, 40, seed=seed)
    sent = protected(updates, clip=clip, top_k=share)
    assert (sent.norm(dim=1) <= clip * (1 + 1e-6)).all()
    assert (sent.count_nonzero(dim=1) == max(1, round(40 * share))).all()
    assert updates.equal(noise(3, 40, seed=seed))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("clip", 0),
        ("clip", math.nan),
        ("noise", -1),
        ("noise", math.inf),
        ("top_k", 0),
        ("top_k", 10),
        ("min_voters", 0),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(ConfigError, match=rf"^privacy\.{name} "):
        PrivacySettings(**{name: value})
