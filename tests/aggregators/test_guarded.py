import copy
import math
from dataclasses import replace

import pytest
import torch
from torch import nn

from fedqv.aggregators import GuardedFedQV, Server
from fedqv.aggregators.quadratic import hunt, spectral
from fedqv.core.errors import ConfigError
from fedqv.core.randomness import seeded_torch
from fedqv.core.samples import Samples
from fedqv.experiments.store.load import evaluate_saved
from fedqv.models.flat import flatten
from tests.aggregators.helpers import close, noise, reports_of
from tests.federation.test_own_models import Plain
from tests.helpers import tables, tiny

# Three classes, each with 16 lit pixels of its own. The last 16 pixels are always dark.
LABELS = torch.arange(30) % 3
IMAGES = torch.eye(4)[LABELS].repeat_interleave(16, dim=1).view(30, 1, 8, 8)
# 4,000 weights, and no hidden layer for the spectral test.
LEVEL = Server(lambda: nn.Linear(1000, 4, bias=False), lambda: Samples(torch.zeros(3, 1000), LABELS[:3]))


def network(backdoor=0.0):
    """The last pixel adds this much to the logit of class 2."""
    model = nn.Sequential(nn.Flatten(), nn.utils.skip_init(nn.Linear, 64, 3, bias=False))
    model[1].weight.data = 0.25 * IMAGES[:3].flatten(1)
    model[1].weight.data[2, -1] = backdoor
    return model


def searched(model):
    candidates = hunt.Candidates.fresh(IMAGES, 3)
    with seeded_torch(0):
        for round in 1, 2, 3:
            candidates = hunt.search(candidates, model, IMAGES, round)
    return candidates


def test_a_stamp_and_its_price_by_hand():
    candidates = hunt.Candidates.fresh(torch.zeros(1, 2), classes=1)
    candidates = replace(candidates, looks=torch.tensor([[[1, 0], [1, 1]], [[0.5, 0.5], [0, 1]]]))
    x = torch.tensor([[2.0, 6.0]])
    close(candidates.stamp(x, hunt.span_of(x)), [[6, 6], [2, 6]])
    close(candidates.price(), [hunt.PATCH_PRICE, hunt.VEIL_PRICE / 2])


def test_the_search_finds_the_pixel_and_its_class():
    patch = searched(network(backdoor=10)).suspects().select(torch.tensor([0]))
    mask, pattern = patch.looks[0]
    assert (patch.target, mask.argmax()) == (2, 63)
    assert mask[63] * pattern[63] > 0.6 and mask[:63].mean() < 0.1


def test_a_sweep_reaches_every_class_of_many():
    model, candidates = nn.Sequential(nn.Flatten(), nn.Linear(64, 60)), hunt.Candidates.fresh(IMAGES, 60)
    for round in range(1, hunt.SWEEP + 1):
        assert candidates.cost.isinf().any()
        candidates = hunt.search(candidates, model, IMAGES, round)
    assert candidates.cost.isfinite().all()


def test_a_lift_by_hand():
    patch = hunt.Candidates.fresh(IMAGES, 3).select(torch.tensor([2]))
    patch = replace(patch, looks=torch.stack([torch.eye(64)[-1], torch.ones(64)])[None])
    close(hunt.lifts(patch, [network(0), network(9)], IMAGES), [[0], [9 - 9 / 3]])


def test_unlearning_weakens_what_works_and_leaves_a_clean_model_alone():
    dirty, clean = network(backdoor=10), network()
    patch = searched(dirty).suspects().select(torch.tensor([0]))
    for model in dirty, clean:
        with seeded_torch(0):
            hunt.unlearn(patch, model, IMAGES)
    assert dirty[1].weight[2, -1] < 10 and dirty(IMAGES).argmax(dim=1).equal(LABELS)
    assert clean[1].weight.equal(network()[1].weight)


@pytest.mark.parametrize(("cost", "unlearnt"), [(0.69, True), (0.71, False)])
def test_a_trigger_that_works_is_unlearnt_only_if_it_is_cheap(cost, unlearnt):
    model = network(backdoor=10)
    patch = searched(model).suspects().select(torch.tensor([0]))
    with seeded_torch(0):
        hunt.unlearn(replace(patch, cost=torch.tensor([cost])), model, IMAGES)
    assert bool(model[1].weight[2, -1] < 10) == unlearnt


def two_layers(inputs, width):
    with seeded_torch(0):
        return nn.Sequential(nn.Flatten(), nn.Linear(inputs, width, bias=False), nn.Linear(width, 3, bias=False))


def test_spikes_by_hand():
    # Only the first input is ever lit, so the damped covariance is diag(2, 0) + 0.1.
    hidden = torch.tensor([[1.0, 0, 0, 0], [0, 1, 0, 0], [0, 3e30, 0, 4e30], [3, 0, 0, 4], [0, 0, 0, 0]])
    updates = torch.cat([hidden, noise(5, 6)], dim=1)
    squares = [1 / 2.1, 1 / 0.1, 1 / 0.1, 16 / 0.1 / 25, 1]
    close(spectral.spikes(updates, two_layers(2, 2), torch.eye(2)[[0] * 12]), [math.log(each) / 2 for each in squares])


def test_the_spectral_test_reads_a_sparse_embedding_as_it_does_a_dense_one():
    def spikes(sparse):
        with seeded_torch(0):
            model = nn.Sequential(nn.Embedding(5, 3, sparse=sparse), nn.Flatten(), nn.Linear(3, 2))
            return spectral.spikes(noise(3, 23), model, torch.arange(20)[:, None] % 5)

    assert spikes(sparse=False).all()
    close(spikes(sparse=True), spikes(sparse=False).tolist())


@pytest.mark.parametrize(("inputs", "abstains"), [(1024, False), (1025, True)])
def test_the_spectral_test_abstains_without_a_hidden_layer_that_is_narrow_enough(inputs, abstains):
    spikes = spectral.spikes(noise(2, inputs + 3), two_layers(inputs, 1), noise(4, inputs))
    assert (spikes.tolist() == [0, 0]) == abstains


@pytest.mark.parametrize(
    ("pixels", "without", "caught"),
    [(slice(48, 64), "search", True), (slice(0, 16), "search", False), (slice(48, 64), "spike", False)],
    ids=["dark pixels", "lit pixels", "left out"],
)
def test_an_update_that_reacts_to_one_unseen_feature_fails(pixels, without, caught):
    model, updates = two_layers(64, 32), noise(10, 32 * 67, seed=2)
    updates[0, : 32 * 64].view(32, 64)[:, pixels] += noise(32, 1, seed=1)
    server = Server(lambda: copy.deepcopy(model), lambda: Samples(IMAGES, LABELS))
    outcome = GuardedFedQV(without=without)(reports_of(updates, global_model=flatten(model).parameters, server=server))
    assert (outcome.weights == 0).tolist() == [caught] + [False] * 9


def play(rule, model, updates, round):
    server = Server(lambda: copy.deepcopy(model), lambda: Samples(IMAGES, LABELS), round)
    rule.before_round(server)
    return rule(reports_of(updates, global_model=flatten(model).parameters, server=server, round=round))


@pytest.mark.parametrize(("without", "caught"), [("audit", True), ("search", False)])
def test_carriers_fail_even_as_a_rounds_majority_and_keep_the_search_on_their_trigger(without, caught):
    rule = GuardedFedQV(tolerance=4 if caught else 1e9, without=without)
    for round in 1, 2:
        updates = 0.01 * noise(10, 192, seed=round)
        updates[: 6 * (round - 1), -1] += 8
        outcome = play(rule, network(backdoor=6), updates, round)
    assert (outcome.weights == 0).tolist() == [caught] * 6 + [False] * 4
    assert (rule.state_dict()["memory"]["worst"].sum() > 1) == caught
    assert rule.metrics().get("suspected_class") == (2 if caught else None)


@pytest.mark.parametrize(("without", "passes"), [("search", False), ("habit", True)])
def test_a_negated_update_fails_by_its_signs_though_its_mean_tells_nothing(without, passes):
    rule, generator = GuardedFedQV(without=without), torch.Generator().manual_seed(0)
    for round in range(1, 5):
        # Mostly small steps up, and a few long ones down.
        updates = torch.where(torch.rand(10, 4000, generator=generator) < 0.8, 1.0, -4.0)
        updates[0] *= -1 if round == 4 else 1
        outcome = rule(reports_of(updates, global_model=noise(4000), round=round, server=LEVEL))
    assert outcome.details["habit"][0] == pytest.approx(-1, abs=0.1)
    assert (outcome.weights > 0).tolist() == [passes] + [True] * 9
    assert (outcome.details["suspicion"] <= rule.tolerance).equal(outcome.weights > 0)


def habitual(generator):
    """Ten updates whose signs lean up, though only a little."""
    return torch.where(torch.rand(10, 4000, generator=generator) < 0.6, 1.0, -1.5)


def test_reports_that_fail_the_audit_do_not_shape_the_habit():
    rule, generator = GuardedFedQV(), torch.Generator().manual_seed(0)
    for round in range(1, 9):
        updates = habitual(generator)
        updates[:4] = -100
        # New ids in each round, so that no debt speaks against them.
        reports = reports_of(updates, global_model=noise(4000), round=round, server=LEVEL)
        outcome = rule(replace(reports, parties=reports.parties + 10 * round))
    assert (outcome.details["habit"][:4] < 0).all()
    assert (outcome.weights > 0).tolist() == [False] * 4 + [True] * 6


def test_the_sign_agreement_test_abstains_where_honest_agreements_scatter():
    """As with a ResNet, whose honest agreements have a deviation of half their mean."""
    rule, generator, outcomes = GuardedFedQV(), torch.Generator().manual_seed(0), []
    for round in range(1, 13):
        lean = 0.1 + 0.05 * torch.randn(10, 1, generator=generator)
        updates = torch.where(torch.rand(10, 4000, generator=generator) < 0.5 + lean, 1.0, -1.0)
        outcomes.append(rule(reports_of(updates, global_model=noise(4000), round=round, server=LEVEL)))
    assert sum((outcome.details["habit"] < 0.5).sum() for outcome in outcomes) > 15
    assert sum((outcome.weights == 0).sum() for outcome in outcomes) <= 6


@pytest.mark.parametrize(("without", "forgiven"), [("budget", True), (None, False)])
def test_only_the_budget_carries_a_failure_into_the_next_round(without, forgiven):
    rule = GuardedFedQV(without=without)
    for round, factor in (1, 1e3), (2, 1):
        updates = noise(10, 4000, seed=round)
        updates[0] *= factor
        outcome = rule(reports_of(updates, round=round, server=LEVEL))
    assert bool(outcome.weights[0] > 0) == forgiven


def test_a_run_resumes_bit_for_bit(tmp_path, capfd):
    settings = {"aggregator": "GuardedFedQV", "attack": "Backdoor", "model": Plain, "data.server_samples": 50}
    tiny(tmp_path / "resumed", rounds=5, **settings)
    [resumed], [straight] = (tiny(tmp_path / out, rounds=7, **settings) for out in ("resumed", "straight"))
    assert "continues from" in capfd.readouterr().err
    assert tables(resumed) == tables(straight)


def test_a_trigger_leaves_category_codes_alone_and_takes_no_range_from_them():
    x, patch = torch.tensor([[9.0, 0], [1, 4]]), hunt.Candidates.fresh(torch.zeros(1, 2), classes=1).select([0])
    everywhere = replace(patch, looks=torch.ones_like(patch.looks))
    close(everywhere.stamp(x, hunt.span_of(x, codes=[0])), [[9, 4], [1, 4]])


def test_a_table_of_codes_alone_is_refused():
    server = Server(lambda: nn.Linear(2, 3), lambda: Samples(torch.ones(3, 2), LABELS[:3]), codes=[0, 1])
    with pytest.raises(ConfigError, match="this model takes ids"):
        GuardedFedQV().before_round(server)


def test_an_unknown_step_is_refused():
    with pytest.raises(ConfigError, match=r"GuardedFedQV\.without must be one of search, "):
        GuardedFedQV(without="vote")


def test_a_debtor_has_a_quarter_of_the_say_in_the_habit():
    rule = GuardedFedQV(without="audit")
    rule.load_state_dict(rule.state_dict() | {"budgets": {0: -4.0}})
    updates = torch.tensor([[-1.0], [1.0]]).expand(2, 4000)
    rule(reports_of(updates, server=LEVEL))
    # Two reports move the habit from 0 towards their weighted mean sign, (1 − ¼) / (1 + ¼).
    close(rule.state_dict()["memory"]["habit"], [(1 - 0.5 ** (2 / 60)) * 0.6] * 4000)


def test_a_run_that_was_stored_without_the_former_gradient_alignment_test_opens(tmp_path):
    [run] = tiny(tmp_path, aggregator="GuardedFedQV", model=Plain, rounds=1, **{"data.server_samples": 20})
    config = run.path / "config.yaml"
    config.write_text(config.read_text().replace("without: null", "without: slope"))
    assert "without: slope" in config.read_text()
    assert evaluate_saved(run.path, trust=True)["acc"] == pytest.approx(run.metrics["acc"].iloc[-1])
