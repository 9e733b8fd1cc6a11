import pytest
import torch
from torch import nn

pytest.importorskip("flwr")

from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict

from fedqv.core.errors import ConfigError
from fedqv.integrations.flower import train_reply

pytestmark = pytest.mark.usefixtures("in_server_app")


def model_at(*weights):
    model = nn.Linear(len(weights), 1)
    model.weight.data = torch.tensor([weights])
    model.bias.requires_grad_(False).fill_(sum(weights))
    model.register_buffer("statistic", torch.tensor(weights))
    return model


def request(key="arrays", **config):
    content = RecordDict({key: ArrayRecord(model_at(3.0, 0.0).state_dict()), "config": ConfigRecord(config)})
    return Message(content, dst_node_id=7, message_type="train")


@pytest.mark.parametrize(("config", "score"), [({}, 0.6), ({"similarity": "cosine"}, 0.6), ({"similarity": "l2"}, -4)])
def test_the_score_is_of_the_trainable_parameters_alone(config, score):
    reply = train_reply(request(**config), model_at(3.0, 4.0), 12, {"loss": torch.tensor(0.5)})
    assert dict(reply.content["metrics"]) == {"loss": 0.5, "num-examples": 12, "score": score}
    torch.testing.assert_close(reply.content["arrays"].to_torch_state_dict(), model_at(3.0, 4.0).state_dict())
    assert reply.metadata.src_node_id == 7


def test_mistakes_are_named():
    model = model_at(3.0, 4.0)
    with pytest.raises(ConfigError, match="must be positive"):
        train_reply(request(), model, 0)
    with pytest.raises(ConfigError, match="train_reply adds them"):
        train_reply(request(), model, 1, {"score": 1})
    with pytest.raises(ConfigError, match="no ArrayRecord 'arrays'"):
        train_reply(request("weights"), model, 1)
    with pytest.raises(ConfigError, match="unknown score 'l1'"):
        train_reply(request(similarity="l1"), model, 1)
    with pytest.raises(ConfigError, match=r"does not fit this one: the array 'weight' is float32 \(1, 2\)"):
        train_reply(request(), model_at(1.0), 1)
