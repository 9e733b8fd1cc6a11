"""Momentum on the honest side, and whole runs beside ByzFL's."""

import math

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

from fedqv.aggregators import NNM, Clipping, TrimmedMean
from fedqv.attacks import IPM, OptimisedALIE, OptimisedIPM
from fedqv.core.errors import ConfigError
from fedqv.data import DataSettings, FederatedData
from fedqv.federation.momentum import PartiesMomentum
from fedqv.models.flat import flatten
from tests.helpers import tables, tiny


def test_honest_parties_keep_their_own_momentum_and_attackers_have_none():
    momentum = PartiesMomentum(0.5)

    def sent(updates, parties, attacking=(False, False)):
        return momentum.smooth(torch.tensor(updates)[:, None], parties, torch.tensor(attacking))[:, 0].tolist()

    assert sent([8.0, 16], [3, 7]) == [4, 8]
    assert sent([8.0, 16], [7, 9], attacking=(False, True)) == [8, 16]
    assert sent([math.inf, 16], [3, 9]) == [math.inf, 8]
    assert sent([8.0, 0], [3, 7]) == [6, 4]


def test_the_momentum_and_mimics_victim_survive_a_resume(tmp_path, capfd):
    settings = {"worker_momentum": 0.9, "attack": "Mimic", "data.parties": 8, "data.server_samples": 5400}
    tiny(tmp_path / "resumed", rounds=2, **settings)
    [resumed], [straight] = (tiny(tmp_path / out, rounds=4, **settings) for out in ("resumed", "straight"))
    assert "continues from" in capfd.readouterr().err
    assert tables(resumed) == tables(straight)


@pytest.mark.parametrize("settings", [{"worker_momentum": 0.9}, {"aggregator": "WorkerMomentum"}])
def test_momentum_that_would_not_fit_is_refused_before_training(tmp_path, monkeypatch, settings):
    monkeypatch.setenv("FEDQV_MAX_MEMORY_GB", "0.2")
    with pytest.raises(ConfigError, match=r"keeping 100 momentum vectors of 795,010 parameters needs at least 0\.3 GB"):
        tiny(tmp_path, rounds=50, **{"model.width": 1000}, **settings)
    assert not list(tmp_path.glob("*/last.ckpt"))


@pytest.mark.parametrize(
    ("attack", "name"),
    [
        (IPM(epsilon=1), "SignFlipping"),
        (OptimisedIPM(), "Optimal_InnerProductManipulation"),
        (OptimisedALIE(shifts="gradients"), "Optimal_ALittleIsEnough"),
    ],
)
def test_a_run_of_full_batches_is_byzfls(tmp_path, attack, name):
    byzfl = pytest.importorskip("byzfl")
    # Were every honest update clipped, all would be equally far from an attacker's 0, and rounding would steer NNM.
    lr, decay, clip, data = 0.1, 0.05, 2.5, {"parties": 7, "server_samples": 5700}
    settings = {
        "model": byzfl.fed_framework.models.fc_mnist,
        "data": data,
        "per_round": 7,
        "attackers": [5, 6],
        "attack": attack,
        "local": {"epochs": 1, "batch_size": 300, "lr": lr, "momentum": 0},
        "worker_momentum": 0.6,
        "server_weight_decay": lr * decay,
        "aggregator": Clipping(lr * clip, NNM(2, TrimmedMean(2))),
        "engine": "lightning",
    }
    start = byzfl.fed_framework.models.fc_mnist()
    torch.save(start.state_dict(), tmp_path / "start.pt")
    [run] = tiny(tmp_path, init_from=tmp_path / "start.pt", **settings)

    parties = FederatedData(DataSettings(**data), 0)
    loaders = [DataLoader(TensorDataset(parties.normalise(x), y), 300) for x, y in map(parties.party, range(5))]
    rule = {
        "aggregator_info": {"name": "TrMean", "parameters": {"f": 2}},
        "pre_agg_list": [{"name": "Clipping", "parameters": {"c": clip}}, {"name": "NNM", "parameters": {"f": 2}}],
    }
    shared = {"model_name": "fc_mnist", "device": "cpu", "optimizer_name": "SGD", "learning_rate": lr}
    shared |= {"weight_decay": decay, "milestones": [], "learning_rate_decay": 1.0}
    own = {"loss_name": "NLLLoss", "LabelFlipping": False, "momentum": 0.6, "nb_labels": 10}
    own |= {"store_per_client_metrics": False}
    clients = [byzfl.Client(shared | own | {"training_dataloader": loader}) for loader in loaders]
    server = byzfl.Server(shared | rule | {"test_loader": loaders[0]})
    attackers = byzfl.ByzantineClient({"name": name, "f": 2, "parameters": rule | {"f": 2}})
    server.set_model_state(start.state_dict())
    left_its_start = False
    for _ in range(3):
        for client in clients:
            client.set_model_state(server.get_dict_parameters())
            client.compute_gradients()
        honest = [client.get_flat_gradients_with_momentum() for client in clients]
        sent = attackers.apply_attack(honest)
        left_its_start |= bool(sent[0].any()) and not sent[0].allclose(torch.stack(honest).mean(dim=0))
        server.update_model_with_gradients(honest + sent)

    theirs, ours = (flatten(model).parameters - flatten(start).parameters for model in (server.model, run.model()))
    assert left_its_start, "a search that stays at τ = 0 would hide a wrong direction"
    assert (ours - theirs).norm() < 1e-4 * theirs.norm()
