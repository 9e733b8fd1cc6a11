import math

import pytest
import torch

from fedqv.attacks import DBA, Backdoor, Neurotoxin, Patch, Scaling
from fedqv.core.errors import ConfigError
from tests.attacks.rounds import make_images, make_scene, random_knowledge

PATTERN = torch.tensor([[1, 0, 1], [0.5, 1, 0.5], [0.5, 0.5, 0], [0.5, 1, 0.5], [1, 0, 1]])


@pytest.mark.parametrize("attack", [Backdoor(), Scaling(), Neurotoxin()])
@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 32, 32), (1, 8, 26)])
def test_every_sample_gets_the_pattern_and_label_5(attack, shape):
    samples = make_images(shape=shape)
    expected = samples.x.clone()
    expected[:, :, 3:8, 23:26] = PATTERN
    attack.check(shape, 6)
    poisoned = attack.poison_data(samples, 0, make_scene(round=10, last_round=10))
    assert torch.equal(poisoned.x, expected)
    assert poisoned.y.tolist() == [5] * 20
    assert torch.equal(attack.trigger.stamp(samples.x), expected)
    assert attack.trigger.target == 5
    assert (samples.x == 0.5).all()


@pytest.mark.parametrize(("share", "count"), [(0.5, 10), (0.33, 7), (0.001, 1)])
def test_a_share_is_stamped_and_relabelled_and_the_rest_is_clean(share, count):
    samples = make_images()
    poisoned = Backdoor(target=7, share=share).poison_data(samples, 0, make_scene())
    stamped = (poisoned.x != samples.x).flatten(1).any(dim=1)
    assert stamped.sum() == count
    assert torch.equal(poisoned.y, torch.where(stamped, 7, samples.y))


def test_a_scattered_patch_is_white_where_it_is_told_and_must_fit():
    attack, samples = Patch(target=3, share=1, side=2, top=20, left=4, step=7), make_images()
    attack.check((1, 28, 12), 4)
    poisoned = attack.poison_data(samples, 0, make_scene())
    assert (poisoned.x[0, 0] == 1).nonzero().tolist() == [[20, 4], [20, 11], [27, 4], [27, 11]]
    assert (poisoned.x != samples.x).sum() == 4 * 20 and poisoned.y.tolist() == [3] * 20
    with pytest.raises(ConfigError, match="these are 27 by 28"):
        attack.check((1, 27, 28), 4)


def test_the_poisoned_share_depends_on_seed_round_and_party():
    def labels(party=0, **scene):
        return tuple(Backdoor(share=0.5).poison_data(make_images(), party, make_scene(**scene)).y.tolist())

    assert len({labels(), labels(), labels(party=1), labels(round=4), labels(seed=1)}) == 4


def test_scaling_is_honest_before_the_last_round():
    knowledge, samples = random_knowledge(3, 7, round=9, last_round=10), make_images()
    assert Scaling().poison_data(samples, 0, knowledge.scene) is samples
    assert torch.equal(Scaling().poison_updates(knowledge), knowledge.own.updates)


@pytest.mark.parametrize("attackers", [1, 3, 10])
@pytest.mark.parametrize(("attack", "factor"), [(Scaling(), 40), (Scaling(factor=10), 10)])
def test_scaling_multiplies_the_last_update(attackers, attack, factor):
    knowledge = random_knowledge(attackers, 10 - attackers, round=10, last_round=10, population=40)
    assert torch.equal(attack.poison_updates(knowledge), factor * knowledge.own.updates)


@pytest.mark.parametrize(("attack", "width", "count"), [(Neurotoxin(), 21840, 2184), (Neurotoxin(masked=0.07), 100, 7)])
def test_neurotoxin_masks_the_coordinates_that_moved_most(attack, width, count):
    sizes = torch.randperm(width, generator=torch.Generator().manual_seed(0))
    mask = attack.gradient_mask(make_scene(last_update=sizes * (-1.0) ** sizes))
    assert mask.dtype == torch.float32
    assert torch.equal(mask, (sizes < width - count).float())


def test_neurotoxin_breaks_ties_by_position_and_counts_nan_as_moved():
    scene = make_scene(last_update=torch.tensor([0.0, 1.0, -1.0, 1.0, math.nan]))
    assert Neurotoxin(masked=0.5).gradient_mask(scene).tolist() == [1, 0, 0, 1, 0]


def test_neurotoxin_has_no_mask_before_the_first_update_or_at_share_0():
    assert Neurotoxin().gradient_mask(make_scene(last_update=None)) is None
    assert Neurotoxin(masked=0).gradient_mask(make_scene(last_update=torch.ones(4))) is None


def white_pixels(images):
    return {tuple(pixel) for pixel in (images == 1).all(dim=0).all(dim=0).nonzero().tolist()}


@pytest.mark.parametrize(
    ("shape", "rows", "bars"),
    [((1, 28, 28), (0, 3), (range(4), range(6, 10))), ((3, 32, 32), (0, 4), (range(6), range(9, 15)))],
)
def test_dba_attackers_take_the_pieces_in_turn_and_the_test_uses_their_union(shape, rows, bars):
    attack, samples, scene = DBA(share=1), make_images(shape=shape), make_scene(attackers=(4, 8, 12, 16, 20))
    pieces = [{(row, column) for column in bar} for row in rows for bar in bars]
    assert [white_pixels(attack.poison_data(samples, party, scene).x) for party in scene.attackers] == [
        *pieces,
        pieces[0],
    ]
    assert white_pixels(attack.trigger.stamp(samples.x)) == set().union(*pieces)


def test_dba_poisons_20_of_64_with_label_2_and_scales_on_request():
    assert (DBA().poison_data(make_images(64), 0, make_scene()).y == 2).sum() == 20
    knowledge = random_knowledge(2, 8)
    assert torch.equal(DBA().poison_updates(knowledge), knowledge.own.updates)
    assert torch.equal(DBA(factor=10).poison_updates(knowledge), 10 * knowledge.own.updates)
