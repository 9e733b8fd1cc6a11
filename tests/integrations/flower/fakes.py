"""A federation in one process. Messages pass through Flower's own wire format in both directions."""

import copy

import torch
from flwr.app import ArrayRecord
from flwr.serverapp import Grid
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects
from flwr.supercore.inflatable.inflatable_utils import inflate_object_from_contents
from torch import nn

from fedqv.aggregators import FedQV
from fedqv.core.randomness import seeded_torch, stream_key
from fedqv.integrations.flower import AggregatorStrategy, train_reply
from tests.integrations.flower.simulator import SERVER_DATA

# Both ends of uint64, both sides of int64's end, and neighbours that a float64 cannot tell apart.
NODES = (2, 77, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 2, 2**64 - 1)


def network():
    with seeded_torch(0):
        model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 3))
    model[0].bias.requires_grad_(False)
    return model


def size_of(node):
    return 20 + node % 13


def train(model, node, round):
    """Nodes take different numbers of steps, so that their batch counters differ."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with seeded_torch(stream_key(0, "test", round, node)):
        for _ in range(1 + node % 4):
            x = torch.randn(8, 4) + node % 3
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), x[:, :3].argmax(dim=1)).backward()
            optimizer.step()
    return model


def honest(message):
    model, node = network(), message.metadata.dst_node_id
    model.load_state_dict(message.content["arrays"].to_torch_state_dict())
    train(model, node, message.content["config"]["server-round"])
    return train_reply(message, model, size_of(node), {"train_loss": node % 5})


def packed(message):
    return message.object_id, {id: part.deflate() for id, part in get_all_nested_objects(message).items()}


class FakeGrid(Grid):
    """A client answers with a Message, with None, or with a list of Messages or of packed ones."""

    run = set_run = create_message = None

    def __init__(self, nodes=NODES, clients=None):
        self.nodes, self.clients = list(nodes), clients or {}
        self.sent, self.waiting = [], {}

    def get_node_ids(self):
        return self.nodes[::-1]

    def push_messages(self, messages):
        ids = []
        for message in messages:
            ids.append(message.object_id)
            self.sent.append(inflate_object_from_contents(*packed(message)))
            answer = self.clients.get(message.metadata.dst_node_id, honest)(copy.deepcopy(self.sent[-1]))
            answers = answer if isinstance(answer, list) else [] if answer is None else [answer]
            self.waiting[ids[-1]] = [reply if isinstance(reply, tuple) else packed(reply) for reply in answers]
        return ids

    def pull_messages(self, message_ids):
        return [inflate_object_from_contents(*reply) for id in message_ids for reply in self.waiting.pop(id, [])]

    def send_and_receive(self, messages, *, timeout=None):
        return self.pull_messages(self.push_messages(messages))


def run(aggregator=None, grid=None, rounds=2, checkpoint=None, evaluate_fn=None, **arguments):
    strategy = AggregatorStrategy(aggregator or FedQV(), network(), **{"server_data": SERVER_DATA} | arguments)
    start = ArrayRecord(network().state_dict())
    result = strategy.start(grid or FakeGrid(), start, rounds, 1e-3, evaluate_fn=evaluate_fn, checkpoint=checkpoint)
    return strategy, result


def assert_same_model(result, expected):
    expected = expected.state_dict() if isinstance(expected, nn.Module) else expected.arrays.to_torch_state_dict()
    torch.testing.assert_close(result.arrays.to_torch_state_dict(), expected, rtol=0, atol=0)
