import copy
import math
from functools import partial

import pytest
import torch
from torch import nn

pytest.importorskip("flwr")

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import Strategy

from fedqv.aggregators import FedAvg, FedQV, FLTrust, MultiKrum, Reputation
from fedqv.core.errors import ConfigError, PluginError
from fedqv.integrations.flower import AggregatorStrategy, exchange, train_reply
from tests.aggregators.helpers import QUICK_RULES
from tests.federation.test_own_models import CONSTANTS
from tests.integrations.flower.fakes import NODES, FakeGrid, assert_same_model, honest, network, run, size_of, train
from tests.integrations.flower.simulator import simulate_broadcast, simulate_round

pytestmark = pytest.mark.usefixtures("in_server_app")

RULES = QUICK_RULES | {
    "FedQV-l2": partial(FedQV, similarity="l2"),
    "FedQV-MultiKrum": lambda: FedQV(defence=MultiKrum()),
    "FedQV-Reputation": lambda: FedQV(defence=Reputation()),
}


def train_on_server(round, arrays):
    model = network()
    model.load_state_dict(arrays.to_torch_state_dict())
    return ArrayRecord(train(model, 3, round).state_dict())


def evaluating(message):
    if message.metadata.message_type == "train":
        return honest(message)
    node = message.metadata.dst_node_id
    return Message(RecordDict({"metrics": MetricRecord({"num-examples": node, "acc": 10 * node})}), reply_to=message)


@pytest.mark.parametrize("name", RULES)
def test_every_rule_gives_the_simulators_model_across_a_resume(name, tmp_path):
    for rounds in (1, 2):
        _, result = run(RULES[name](), rounds=rounds, checkpoint=tmp_path / "c", server_train_fn=train_on_server)

    aggregator, model = RULES[name](), network()
    for round in (1, 2):
        simulate_broadcast(aggregator, model, round)
        *trained, server = [train(copy.deepcopy(model), node, round) for node in (*NODES, 3)]
        simulate_round(aggregator, model, trained, list(map(size_of, NODES)), NODES, round, server)
    assert_same_model(result, model)
    assert not torch.equal(model[0].weight, network()[0].weight)


@pytest.mark.parametrize("name", RULES)
def test_every_rule_survives_rounds_with_few_replies(name):
    def until(last):
        return lambda message: honest(message) if message.content["config"]["server-round"] <= last else None

    grid = FakeGrid(clients={node: until(max(0, 2 - row)) for row, node in enumerate(NODES)})
    _, result = run(RULES[name](), grid, rounds=3, server_train_fn=train_on_server)
    assert [metrics["screened"] for metrics in result.train_metrics_clientapp.values()] == [5, 6, 7]
    assert all(values.isfinite().all() for values in result.arrays.to_torch_state_dict().values())


def test_a_round_worked_by_hand():
    def build():
        model = nn.Sequential(nn.Linear(1, 1), nn.BatchNorm1d(1, affine=False), nn.Linear(1, 1, bias=False))
        model[2].weight = model[0].weight
        model[0].bias.requires_grad_(False).fill_(-7)
        return model

    def client(message, value, size):
        model = build()
        for tensor in model.state_dict().values():
            tensor.fill_(value)
        return train_reply(message, model, size, {"train_loss": value})

    model = build()
    nn.init.ones_(model[0].weight)
    grid = FakeGrid([2, 3], {2: partial(client, value=8, size=1), 3: partial(client, value=4, size=3)})
    result = AggregatorStrategy(FedAvg(), model, min_nodes=2).start(grid, ArrayRecord(model.state_dict()), 1)
    state = result.arrays.to_torch_state_dict()
    assert {name: values.item() for name, values in state.items()} == {
        "0.weight": 5,
        "0.bias": -7,
        "1.running_mean": 5,
        "1.running_var": 5,
        "1.num_batches_tracked": 8,
        "2.weight": 5,
    }
    assert state["1.num_batches_tracked"].dtype == torch.int64
    assert dict(result.train_metrics_clientapp[1]) == {"train_loss": 5, "nodes": 2, "screened": 0, "empty": 0}


def test_budgets_follow_node_ids_and_a_new_id_starts_afresh(tmp_path):
    first, _ = run(rounds=1, checkpoint=tmp_path / "c")
    budgets = {row["node"]: row["budget"] for row in first.votes}
    assert tuple(budgets) == NODES
    assert len(first.aggregator.state_dict()["budgets"]) == len(NODES)
    broke = min(budgets, key=budgets.get)
    assert budgets[broke] == 0

    # Silent nodes are not charged, so round 2 shows the budgets that it began with.
    nodes = [*NODES, 5]
    second, _ = run(grid=FakeGrid(nodes, dict.fromkeys(nodes, lambda _: None)), checkpoint=tmp_path / "c")
    assert {row["node"]: row["budget"] for row in second.votes if row["round"] == 2} == budgets | {5: 30}


def test_nodes_get_the_model_and_nothing_of_the_vote():
    models = {}
    grid = FakeGrid(range(2, 9), dict.fromkeys(range(2, 9), evaluating))
    strategy = AggregatorStrategy(FedQV(), network(), evaluate_on_nodes=True)
    configs = ConfigRecord({"lr": 0.5}), ConfigRecord({"split": "val"})
    strategy.start(grid, ArrayRecord(network().state_dict()), 3, 1, *configs, models.__setitem__)

    assert len({row["budget"] for row in strategy.votes}) > 7
    assert len(grid.sent) == 3 * 2 * 7
    for index, message in enumerate(grid.sent):
        round, evaluation = index // 14 + 1, index % 14 >= 7
        config = {"split": "val"} if evaluation else {"lr": 0.5, "similarity": "cosine"}
        assert set(message.content) == {"arrays", "config"}
        assert dict(message.content["config"]) == config | {"server-round": round}
        assert message.content["arrays"].object_id == models[round - 1 + evaluation].object_id
        assert list(message.content["arrays"]) == list(network().state_dict())
        metadata = message.metadata
        assert metadata.message_type == ("evaluate" if evaluation else "train")
        assert (metadata.dst_node_id, metadata.group_id, metadata.ttl) == (2 + index % 7, "", grid.sent[0].metadata.ttl)
    assert [dict(config) for config in configs] == [{"lr": 0.5}, {"split": "val"}]


def test_evaluation_on_nodes_is_weighted_by_size_and_skips_bad_replies():
    def broken(message):
        reply = evaluating(message)
        reply.content["metrics"]["num-examples"] = math.nan
        return reply

    grid = FakeGrid([2, 6, 7, 8], {2: evaluating, 6: evaluating, 7: broken, 8: lambda _: None})
    _, result = run(grid=grid, rounds=1, evaluate_on_nodes=True)
    assert dict(result.evaluate_metrics_clientapp[1]) == {"acc": (2 * 20 + 6 * 60) / 8}


def test_an_empty_round_keeps_the_whole_model():
    with pytest.warns(UserWarning, match="nobody will vote"):
        _, result = run(FedQV(theta=0.5))
    assert_same_model(result, network())
    assert result.train_metrics_clientapp[2]["empty"] == 1


def test_the_seed_chooses_the_nodes_whatever_order_they_connect_in():
    def chosen(nodes, seed):
        strategy, _ = run(grid=FakeGrid(nodes), rounds=4, per_round=3, seed=seed)
        return [frozenset(row["node"] for row in strategy.votes if row["round"] == round) for round in range(1, 5)]

    rounds = chosen(NODES, 0)
    assert list(map(len, rounds)) == [3] * 4
    assert len(set(rounds)) > 1
    assert chosen(NODES[::-1], 0) == rounds != chosen(NODES, 1)


def test_a_round_waits_for_nodes_and_for_slow_replies(monkeypatch):
    class Slow(FakeGrid):
        pulls = 0

        def get_node_ids(self):
            self.nodes = NODES[: len(self.nodes) + 1]
            return self.nodes

        def pull_messages(self, message_ids):
            self.pulls += 1
            return super().pull_messages(message_ids) if self.pulls > 10 else []

    monkeypatch.setattr(exchange, "POLL_SECONDS", 0)
    strategy = AggregatorStrategy(FedQV(), network(), min_nodes=4)
    strategy.start(Slow([]), ArrayRecord(network().state_dict()), 1)
    assert [(row["node"], row["problem"]) for row in strategy.votes] == [(node, "") for node in NODES[:4]]


def test_flowers_own_loop_gives_the_same_model():
    strategy = AggregatorStrategy(FedQV(), network())
    assert_same_model(Strategy.start(strategy, FakeGrid(), ArrayRecord(network().state_dict()), 2), run()[1])


@pytest.mark.parametrize(
    ("aggregator", "model", "arguments", "message"),
    [
        (FedQV, network(), {}, "must be an instance"),
        ("FedQV", network(), {}, "must be an instance"),
        (FedQV(), network().state_dict(), {}, "must be a torch.nn.Module"),
        (FedQV(), network().requires_grad_(False), {}, "no trainable parameter"),
        (FedQV(), network().bfloat16(), {}, "'0.weight' is a torch.bfloat16"),
        (FedQV(), network(), {"per_round": 0}, "per_round must be at least 1"),
        (FedQV(), network(), {"min_nodes": 0}, "min_nodes must be at least 1"),
        (MultiKrum(), network(), {"per_round": 2}, "per_round"),
        (FLTrust(), network(), {}, "FLTrust needs the server's own update; pass server_train_fn"),
    ],
)
def test_bad_arguments_are_refused(aggregator, model, arguments, message):
    with pytest.raises(ConfigError, match=message):
        AggregatorStrategy(aggregator, model, **arguments)


def test_a_run_that_cannot_work_is_refused_before_anything_is_sent():
    grid = FakeGrid(NODES[:2])
    with pytest.raises(ConfigError, match="per_round"):
        run(MultiKrum(), grid, min_nodes=2)
    with pytest.raises(ConfigError, match="do not fit the model"):
        AggregatorStrategy(FedQV(), network()).start(grid, ArrayRecord(nn.Linear(1, 1).state_dict()))
    assert not grid.sent


@pytest.mark.parametrize("hook", [lambda *_: None, lambda *_: ArrayRecord(), lambda *_: 1 / 0])
def test_a_faulty_server_hook_is_named(hook):
    with pytest.raises(PluginError, match=r"^server_train_fn"):
        run(FLTrust(), server_train_fn=hook)


def test_constant_buffers_come_through_untouched(monkeypatch):
    def with_constants():
        model = network()
        for name, value in CONSTANTS.items():
            model.register_buffer(name, value.clone())
        return model

    plain = run(FedAvg(), rounds=2)[1].arrays.to_torch_state_dict()
    monkeypatch.setattr("tests.integrations.flower.fakes.network", with_constants)
    found = run(FedAvg(), rounds=2)[1].arrays.to_torch_state_dict()
    torch.testing.assert_close(dict(found), dict(plain) | CONSTANTS, rtol=0, atol=0, equal_nan=True)


def test_a_rule_can_run_the_global_model_on_the_servers_data():
    class Looks(FedAvg):
        averages_buffers = True

        def aggregate(self, reports):
            seen.append(reports.server.model()(reports.server.data.x))
            return super().aggregate(reports)

    seen, x, after_one = [], torch.ones(2, 4), network().eval()
    run(Looks(), rounds=2, server_data=(x, torch.zeros(2)))
    after_one.load_state_dict(run(FedAvg(), rounds=1)[1].arrays.to_torch_state_dict())
    assert seen[1].equal(after_one(x))


@pytest.mark.parametrize(("rule", "renewed"), [(FedQV(), True), (FedQV(refill=0), False)])
def test_budgets_are_renewed_by_the_number_of_nodes(rule, renewed):
    strategy, _ = run(rule, rounds=len(NODES) + 1)
    spent = [sum(row["budget"] == 0 for row in strategy.votes if row["round"] == len(NODES) + more) for more in (0, 1)]
    assert spent[0] > 1 and (spent[1] == 1) == renewed
