import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from fedqv import attacks
from fedqv.aggregators import FedQV, ReleasedFedQV, ReleasedMultiKrum
from fedqv.attacks.released.roaming import PATTERN
from tests.attacks.rounds import make_images, make_knowledge, make_scene, random_knowledge


def patches(attack, count=600, **scene):
    """Each image's stamp as (top, left, values), with the labels."""
    x, y = attack.poison_data(make_images(count), 0, make_scene(**scene))
    found = []
    for image in x[:, 0]:
        rows, columns = (image != 0.5).nonzero().T
        found.append((int(rows[0]), int(columns[0]), image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]))
    return found, y


def test_the_roaming_trigger_is_the_pattern_as_pillow_enlarges_it_into_the_normalised_image():
    attack = attacks.ReleasedBackdoor()
    attack.use_normalisation(torch.tensor([[[0.1]]]), torch.tensor([[[0.3]]]))
    found, labels = patches(attack)
    kinds = set()
    for _, _, patch in found:
        width = patch.shape[1]
        for mirrored in (1, -1):
            pattern = Image.fromarray(np.array(PATTERN, dtype=np.float32)[:, ::mirrored].copy())
            enlarged = np.array(pattern.resize((width, 5 * width // 3), Image.Resampling.NEAREST))
            if patch.shape == enlarged.shape and np.allclose((patch.numpy() - 0.1) / 0.3, 2 * enlarged - 1, atol=1e-5):
                kinds.add((width, mirrored))
                break
        else:
            pytest.fail(f"{patch} is no form of the pattern")
    assert len(kinds) == 12 and {width for width, _ in kinds} == set(range(5, 11))
    assert {min(top for top, _, _ in found), min(left for _, left, _ in found)} == {0}
    assert max(top + len(patch) for top, _, patch in found) == 27
    assert max(left + patch.shape[1] for _, left, patch in found) == 27
    assert (labels == 5).all()


def test_the_trigger_moves_with_the_epoch_and_the_round():
    def places(**scene):
        return tuple(stamp[:2] for stamp in patches(attacks.ReleasedBackdoor(), 5, **scene)[0])

    assert places() == places() and len({places(), places(epoch=1), places(round=4)}) == 3


def test_scaling_stamps_a_square_in_every_round_and_scales_the_model_in_the_last():
    attack = attacks.ReleasedScaling()
    found, labels = patches(attack, 50, round=1)
    assert all(patch.shape[0] == patch.shape[1] and (patch == 1).all() for _, _, patch in found) and (labels == 7).all()
    assert attack.poison_updates(make_knowledge([[1, 2]], model=[3, 0], round=9)).tolist() == [[1, 2]]
    last = make_knowledge([[1, 2]], model=[3, 0], round=10)
    sent = attack.poison_updates(last)
    assert sent.tolist() == [[37, 20]]
    torch.testing.assert_close(attack.report_scores(last, sent), last.own.scores)


def test_neurotoxin_puts_back_the_largest_weights_of_each_tensor():
    knowledge = make_knowledge([[1] * 7], model=[1, -9, 2, 3, 0.1, 0.3, 0.2])
    knowledge = replace(knowledge, own=replace(knowledge.own, layers=(4, 3)))
    assert attacks.ReleasedNeurotoxin(masked=0.5).poison_updates(knowledge).tolist() == [[1, 0, 1, 0, 1, 0, 1]]


def test_gaussian_adds_whole_numbers_of_which_two_thirds_are_zero():
    noise = attacks.ReleasedGaussian().poison_updates(make_knowledge([[0.25] * 20_000])) - 0.25
    assert noise.equal(noise.round())
    assert (noise == 0).float().mean() == pytest.approx(math.erf(1 / math.sqrt(2)), abs=0.01)


def test_the_krum_attack_negates_the_model_that_it_picks():
    honest = make_knowledge([[9]], [[0], [5], [6]], model=[1]).benign
    assert {k: v.tolist() for k, v in attacks.ReleasedKrumAttack().tamper_with_round(honest).items()} == {51: [-7]}


def test_min_max_of_one_weight():
    # The models 10, 12 and 14 have the mean 12 and the bound 2 + 4, so x may lie 6 below the highest.
    sent = attacks.ReleasedMinMax().poison_updates(make_knowledge([[2], [4]], model=[10]))
    torch.testing.assert_close(sent, torch.tensor([[-2.0], [-2.0]]), atol=2e-5, rtol=0)


def test_min_sum_sends_the_mean_where_no_step_is_allowed():
    assert attacks.ReleasedMinSum().poison_updates(make_knowledge([[2], [4]], model=[10])).tolist() == [[2], [2]]


@pytest.mark.parametrize("name", ["ReleasedMinMax", "ReleasedMinSum"])
def test_the_shrunk_mean_lies_on_its_bound_under_the_sum_of_the_tensors_norms(name):
    knowledge = random_knowledge(4, 0)
    knowledge = replace(knowledge, own=replace(knowledge.own, layers=(150, 40, 10)))
    start = knowledge.scene.global_model.double()
    models, crafted = (
        [start, *(start + knowledge.own.updates)],
        start + attacks.ATTACKS[name]().poison_updates(knowledge)[0],
    )

    def distance(a, b):
        return sum(float(part.norm()) for part in (a - b).split((150, 40, 10)))

    if name == "ReleasedMinMax":
        bound = max(sum(distance(a, b) for b in models[i + 1 :]) for i, a in enumerate(models))
        assert max(distance(crafted, model) for model in models) == pytest.approx(bound, rel=1e-3)
    else:
        bound = min(sum(distance(a, b) for b in models) for a in models)
        assert sum(distance(crafted, model) for model in models) == pytest.approx(bound, rel=2e-3)
    mean = torch.stack(models).mean(dim=0)
    steps = (mean - crafted) * mean.sign()
    assert steps.min() > 0 and steps.max() - steps.min() < 1e-7


def with_scores(scores, rule):
    knowledge = make_knowledge([[row] for row in range(len(scores))], model=[1], sizes=[4] * len(scores))
    return replace(knowledge, own=replace(knowledge.own, scores=torch.tensor(scores).double()), probe=rule)


def test_qv_adaptive_sends_minus_the_attackers_weighted_model():
    middle = math.sqrt(1 + math.log(2))
    sent = attacks.ReleasedQVAdaptive().poison_updates(with_scores([0.75, 0.5, 1], FedQV()))
    assert sent.flatten().tolist() == pytest.approx([-(middle * 1 + 2 + 3) / (middle + 2) - 1] * 3)


@pytest.mark.parametrize(
    ("scores", "rule", "expected"),
    [
        ([0.5, 0.75, 1], FedQV(), [0, 0, 0]),
        ([0.5, 1, 1, 1], FedQV(), [-1] * 4),
        ([0.5, 0.5], FedQV(), [1, 1]),
        ([0.5], FedQV(), [0.5]),
        ([0.5, 0.75, 1], ReleasedFedQV(defence=ReleasedMultiKrum()), [0.5, 0.75, 1]),
    ],
)
def test_qv_adaptive_reports_false_scores_only_where_everyone_may_vote(scores, rule, expected):
    assert attacks.ReleasedQVAdaptive().report_scores(with_scores(scores, rule), None).tolist() == expected
