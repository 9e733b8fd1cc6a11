import warnings

import pytest

from fedqv.attacks import ALIE, Attack, Jitter, NegatedModel
from fedqv.config.grid import expand
from fedqv.config.needs import needs, warn_of_unmet_needs


class ZeroVariance(Attack):
    needs_model_with_buffers = True


def test_a_users_declaration_is_listed_and_checked_inside_another_attack():
    assert needs(ZeroVariance) == ["a model with buffers"]
    [cell] = expand([{"model": "mlp"}], {"attack": Jitter(ZeroVariance())})
    with pytest.warns(UserWarning, match="ZeroVariance has no effect, as mlp has no buffers"):
        warn_of_unmet_needs(cell.settings, has_buffers=False)
    with warnings.catch_warnings(action="error"):
        warn_of_unmet_needs(cell.settings, has_buffers=True)


@pytest.mark.parametrize("cls", [ALIE, NegatedModel])
def test_the_need_of_honest_updates_follows_what_the_attackers_know(cls):
    assert [cls(knows=knows).needs_honest_updates for knows in ("benign", "own")] == [True, False]
