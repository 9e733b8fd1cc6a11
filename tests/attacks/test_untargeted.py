import pytest
import torch
from scipy.stats import kstest

from fedqv.attacks import Gaussian, LabelFlip, NoAttack, SignFlip
from fedqv.core.samples import Samples
from tests.attacks.rounds import make_knowledge, make_scene, random_knowledge


def test_no_attack_sends_the_clean_updates():
    knowledge = random_knowledge(3, 7)
    assert torch.equal(NoAttack().poison_updates(knowledge), knowledge.own.updates)


@pytest.mark.parametrize(("classes", "flipped"), [(10, [9, 8, 0]), (62, [61, 60, 52])])
def test_label_flip_mirrors_the_labels(classes, flipped):
    samples = Samples(torch.eye(3), torch.tensor([0, 1, 9]))
    poisoned = LabelFlip().poison_data(samples, 0, make_scene(classes=classes))
    assert poisoned.y.tolist() == flipped
    assert torch.equal(poisoned.x, samples.x)


@pytest.mark.parametrize(("attack", "std"), [(Gaussian(), 1.0), (Gaussian(0.1), 0.1)])
def test_gaussian_replaces_the_update_with_normal_noise(attack, std):
    for noise in attack.poison_updates(make_knowledge(torch.full((2, 5000), 7.0))):
        assert kstest(noise / std, "norm").pvalue > 1e-3


def test_sign_flip_negates_each_attackers_own_update():
    knowledge = make_knowledge([[1.0, -2.0], [3.0, 4.0]], [[9.0, 9.0]])
    assert SignFlip().poison_updates(knowledge).tolist() == [[-1, 2], [-3, -4]]
