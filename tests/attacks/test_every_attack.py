"""What holds for every built-in attack."""

import inspect
import io
import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from fedqv import attacks
from fedqv.attacks import ATTACKS
from fedqv.core import geometry
from fedqv.core.errors import ConfigError
from tests.attacks.rounds import SPLITS, make_classes, make_images, make_knowledge, random_knowledge

VARIANTS = {
    **{name: attack for name, attack in ATTACKS.items() if name not in ("Absent", "TextBackdoor")},
    **{f"{name}-own": partial(ATTACKS[name], knows="own") for name in ("KrumAttack", "TrimAttack", "MinMax")},
    **{f"{name}-code": partial(ATTACKS[name], form="code") for name in ("MinSum", "ALIE")},
    "MinMax-unit": partial(attacks.MinMax, direction="unit"),
    "Camouflage-forged": partial(attacks.Camouflage, forge_signs=True),
    "NegatedModel-trimmed": partial(attacks.NegatedModel, pick="trimmed_mean"),
}
CRAFTED = {"KrumAttack", "TrimAttack", "MinMax", "MinSum", "QVAdaptive", "NegatedModel", "ALIE", "IPM", "Mimic"}
CRAFTED |= {"OptimisedALIE", "OptimisedIPM", "MPAF", "PoisonedFL"}
CRAFTED |= {"ReleasedKrumAttack", "ReleasedMinMax", "ReleasedMinSum", "ReleasedQVAdaptive"}
every_attack = pytest.mark.parametrize("build", VARIANTS.values(), ids=VARIANTS)


def play(attack, knowledge):
    sent = attack.poison_updates(knowledge)
    return sent, attack.report_scores(knowledge, sent), attack.report_sizes(knowledge)


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("name", ATTACKS)
def test_is_exported_and_documents_every_argument(name):
    assert name in attacks.__all__
    assert getattr(attacks, name) is ATTACKS[name]
    for argument in inspect.signature(ATTACKS[name]).parameters:
        assert f"{argument}: " in ATTACKS[name].__doc__.partition("Args:")[2]


@every_attack
@pytest.mark.parametrize(("attackers", "honest"), SPLITS)
def test_sends_finite_rows_of_the_right_type(build, attackers, honest):
    sent, scores, sizes = play(build(), random_knowledge(attackers, honest, round=10))
    assert (sent.shape, scores.shape, sizes.shape) == ((attackers, 200), (attackers,), (attackers,))
    assert (sent.dtype, scores.dtype, sizes.dtype) == (torch.float32, torch.float64, torch.float64)
    assert sent.isfinite().all() and (scores.abs() <= 1).all() and (sizes > 0).all()


@every_attack
@pytest.mark.parametrize(("attackers", "honest"), [(1, 0), (1, 1), (3, 7)])
def test_leaves_inputs_and_global_generators_alone(build, attackers, honest):
    knowledge = random_knowledge(attackers, honest, round=10, last_update=torch.linspace(-1, 1, 200))
    samples, scene = make_images(), knowledge.scene

    def everything():
        reports = [[side.updates, side.scores, side.sizes, side.parties] for side in (knowledge.own, knowledge.benign)]
        legacy = np.random.get_state()  # noqa: NPY002
        generators = [torch.get_rng_state(), torch.tensor([*legacy[1].tolist(), legacy[2]])]
        inputs = [*samples, scene.global_model, scene.last_update, *reports[0], *reports[1]]
        return [tensor.clone() for tensor in inputs + generators]

    before, attack = everything(), build()
    attack.check((1, 28, 28), 10)
    if isinstance(attack, attacks.TrainingAttack):
        attack.withhold(make_classes())
    attack.poison_data(samples, 0, scene)
    attack.gradient_mask(scene)
    play(attack, knowledge)
    assert_same(everything(), before)


@every_attack
def test_repeats_from_a_checkpoint(build):
    attack, resumed, file = build(), build(), io.BytesIO()
    play(attack, random_knowledge(2, 8, parties=[2, 3]))
    torch.save(attack.state_dict(), file)
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_same(play(resumed, random_knowledge(3, 7)), play(attack, random_knowledge(3, 7)))


@every_attack
def test_order_of_parties_and_size_of_blocks_do_not_matter(build, monkeypatch):
    knowledge = random_knowledge(3, 7)
    expected = [part.flip(0) for part in play(build(), knowledge)]
    own, benign = (side.select(torch.arange(len(side)).flip(0)) for side in (knowledge.own, knowledge.benign))
    monkeypatch.setattr(geometry, "BLOCK_COLUMNS", 64)
    torch.testing.assert_close(play(build(), replace(knowledge, own=own, benign=benign)), expected, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["Gaussian", "TrimAttack", "Jitter"])
def test_draws_depend_on_seed_round_and_party_alone(name):
    def last_row(parties=(0,), **scene):
        knowledge = make_knowledge([[1.0, 2.0]] * len(parties), [[1.0, 2.0], [3.0, 4.0]], parties=parties)
        knowledge = replace(knowledge, scene=replace(knowledge.scene, **scene))
        return tuple(ATTACKS[name]().poison_updates(knowledge)[-1].tolist())

    assert last_row() == last_row(parties=(5, 0))
    assert len({last_row(), last_row(parties=(5,)), last_row(round=4), last_row(seed=1)}) == 4


@pytest.mark.parametrize("name", sorted(ATTACKS.keys() - {"QVAdaptive", "FalseScore", "Absent"}))
def test_model_poisoners_report_their_clean_score_and_the_rest_the_true_one(name):
    knowledge = random_knowledge(3, 7, round=10)
    sent, scores, _ = play(ATTACKS[name](), knowledge)
    start = knowledge.scene.global_model.double()
    scored = knowledge.own.updates if name in CRAFTED | {"SignFlip", "Jitter", "ReleasedNeurotoxin"} else sent
    torch.testing.assert_close(scores, torch.cosine_similarity(start + scored, start[None]), rtol=0, atol=1e-12)


@every_attack
@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf, 3e38, 0.0])
@pytest.mark.parametrize("rows", [[0], [5], [0, 1, 2], [3, 4, 5], [0, 1, 2, 3, 4, 5]], ids=str)
def test_survives_a_collapse(build, value, rows):
    updates = random_knowledge(6, 0, width=8).own.updates
    updates[rows] = value * torch.tensor([1.0, -1.0] * 4)
    knowledge = make_knowledge(updates[:3], updates[3:], round=10, last_update=updates[rows[0]])
    attack = build()
    attack.gradient_mask(knowledge.scene)
    sent, scores, sizes = play(attack, knowledge)
    assert (sent.shape, sent.dtype, scores.shape, sizes.shape) == ((3, 8), torch.float32, (3,), (3,))
    if type(attack).__name__ in CRAFTED and updates[:3].isfinite().any():
        assert sent.isfinite().all()


@pytest.mark.parametrize("name", sorted(CRAFTED))
def test_a_non_finite_honest_update_is_no_knowledge(name):
    attack = attacks.ALIE(z=1) if name == "ALIE" else ATTACKS[name]()
    knowledge = random_knowledge(3, 7)
    knowledge.benign.updates[0, 17] = math.nan
    knowledge.benign.updates[3, 4] = -math.inf
    without = replace(knowledge, benign=knowledge.benign.select(torch.tensor([1, 2, 4, 5, 6])))
    assert_same(attack.poison_updates(knowledge), attack.poison_updates(without))


@pytest.mark.parametrize("name", ["Backdoor", "Scaling", "Neurotoxin", "DBA", "PGD", "Cerberus", "Chameleon"])
@pytest.mark.parametrize("carrier", [lambda attack: attack, attacks.FalseScore])
@pytest.mark.parametrize(
    ("shape", "classes", "message"),
    [
        ((30,), 10, "needs images, but"),
        ((1, 3, 28), 10, "these are 3 by 28"),
        ((1, 28, 9), 10, "these are 28 by 9"),
        ((1, 28, 28), 5, "attack.target is 5, but the data has 5 classes"),
    ],
)
def test_a_trigger_that_does_not_fit_is_refused(name, carrier, shape, classes, message):
    with pytest.raises(ConfigError, match=message):
        carrier(ATTACKS[name](target=5)).check(shape, classes)


@pytest.mark.parametrize(
    ("name", "setting", "value"),
    [
        ("Gaussian", "std", 0),
        ("Gaussian", "std", math.nan),
        ("Backdoor", "target", -1),
        ("Backdoor", "target", 1.5),
        ("Backdoor", "share", 0),
        ("Backdoor", "share", 50),
        ("Scaling", "factor", math.inf),
        ("Neurotoxin", "masked", 10),
        ("Neurotoxin", "form", "authors"),
        ("DBA", "factor", 0),
        ("Patch", "side", 257),
        ("Patch", "top", -1),
        ("Patch", "step", 0),
        ("Decoys", "share", 2),
        ("PGD", "radius", -1),
        ("ConstrainAndScale", "alpha", 70),
        ("ConstrainAndScale", "epochs", 0),
        ("EdgeCase", "target", 7),
        ("Blended", "strength", 0),
        ("A3FL", "passes", 0.5),
        ("IBA", "ready", 85),
        ("Cerberus", "beta", -1),
        ("Chameleon", "lr", math.nan),
        ("LayerCritical", "tau", 2),
        ("MPAF", "factor", math.inf),
        ("OptimisedIPM", "trials", 1),
        ("KrumAttack", "knows", "all"),
        ("MinSum", "direction", "sigma"),
        ("NegatedModel", "pick", "median"),
        ("NegatedModel", "knows", "all"),
        ("ALIE", "z", math.nan),
        ("IPM", "epsilon", -1),
        ("FalseSize", "size", 0),
        ("Jitter", "noise", 0),
        ("FalseScore", "attack", "Backdoor"),
    ],
)
def test_a_bad_argument_is_refused_by_name(name, setting, value):
    with pytest.raises(ConfigError, match=f"^attack.{setting} (is|must be) "):
        ATTACKS[name](**{setting: value})
