"""The party's side."""

from collections.abc import Mapping
from typing import Any, get_args

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from torch import nn

from fedqv.core.errors import ConfigError, require
from fedqv.core.reports import Similarity, similarity_scores
from fedqv.integrations.flower.layout import Layout, Malformed
from fedqv.integrations.flower.replies import ARRAYS, CONFIG, METRICS, SCORE, SIMILARITY, SIZE


def train_reply(message: Message, model: nn.Module, size: int, metrics: Mapping[str, float] | None = None) -> Message:
    """The answer to a training message: the trained model, its score and the party's size.

    Args:
        message: What the server sent. Its arrays are the global model that the score refers to.
        model: The model after local training, on any device.
        size: The number of samples that it was trained on.
        metrics: More figures for the server's log, such as the training loss.
    """
    require(size > 0, f"size is the number of training samples and must be positive, not {size}")
    extra = {name: float(value) for name, value in (metrics or {}).items()}
    require(not extra.keys() & {SIZE, SCORE}, f"metrics must not hold {SIZE!r} or {SCORE!r}; train_reply adds them")
    received = message.content.array_records.get(ARRAYS)
    if received is None:
        raise ConfigError(f"the message has no ArrayRecord {ARRAYS!r}; pass the training message that the server sent")
    config: Mapping[str, Any] = message.content.config_records.get(CONFIG, ConfigRecord())
    similarity = config.get(SIMILARITY, "cosine")
    require(similarity in get_args(Similarity), f"the server asks for the unknown score {similarity!r}; update fedqv")

    layout, state = Layout(model), model.state_dict()
    try:
        start = layout.flatten(layout.decode(received)).parameters
    except Malformed as error:
        raise ConfigError(f"the server's model does not fit this one: {error}; build the same on both") from error
    score = similarity_scores((layout.flatten(state).parameters - start)[None], start, similarity).item()
    claims = MetricRecord({**extra, SIZE: int(size), SCORE: score})
    return Message(RecordDict({ARRAYS: ArrayRecord(state), METRICS: claims}), reply_to=message)
