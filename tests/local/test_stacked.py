import pytest
import torch
from torch import nn

from fedqv.core.errors import ConfigError
from fedqv.local.engines.choice import choose_engine
from fedqv.local.engines.stacked.engine import StackedEngine
from fedqv.models.flat import flatten
from tests.local.architectures import LOCAL, Lambda, assert_trains_as_the_reference, generated, make_job


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(10))
def test_generated_networks_train_as_under_lightning_with_uneven_parties(seed):
    model, shape = generated(seed)
    engine = StackedEngine(model, LOCAL)
    assert_trains_as_the_reference(engine, engine.model, model, shape, counts=(14, 27, 4, 12, 13))


def test_a_party_that_diverges_takes_no_other_with_it():
    model, shape = generated(1)
    engine, start, jobs = StackedEngine(model, LOCAL), flatten(model), [make_job(12, key, shape) for key in range(3)]
    clean = engine.train(start, jobs)
    jobs[1].samples.x[0] = torch.nan
    trained = engine.train(start, jobs)
    assert trained.losses.isnan().tolist() == [False, True, False]
    assert trained.parameters[[0, 2]].equal(clean.parameters[[0, 2]])


def test_dropout_differs_between_parties_and_repeats_between_calls():
    model = nn.Sequential(nn.Linear(4, 16), nn.Dropout(), nn.Linear(16, 3)).double()
    engine, jobs = StackedEngine(model, LOCAL), [make_job(12, 0, (4,))] * 2
    first, again = (engine.train(flatten(model), jobs).parameters for _ in range(2))
    assert first.equal(again) and not torch.allclose(first[0], first[1], atol=1e-4)


def test_a_model_that_a_graph_could_not_replay_is_refused_before_training():
    model = Lambda(lambda m, x: m.layer(x) * x.max().item(), layer=nn.Linear(4, 3))
    with pytest.raises(ConfigError, match=r"engine: stacked cannot run this, as .*tensors' values"):
        choose_engine("stacked", "cpu", False, (4,), LOCAL, False, lambda: model)


def test_a_model_that_vmap_cannot_take_is_refused_before_training():
    model = nn.Sequential(nn.Linear(4, 3), nn.RReLU())
    with pytest.raises(ConfigError, match=r"as torch\.vmap cannot take the model"):
        choose_engine("stacked", "cpu", False, (4,), LOCAL, False, lambda: model)
