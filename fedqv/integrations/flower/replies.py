"""The form of a reply, and the one place where the server checks it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

import torch
from flwr.app import Message

from fedqv.integrations.flower.layout import Layout, Malformed
from fedqv.models.flat import FlatModel
from fedqv.voting import shares

# All but the last two are the names that Flower's own strategies and templates use.
ARRAYS, CONFIG, METRICS = "arrays", "config", "metrics"
ROUND, SIZE = "server-round", "num-examples"
SIMILARITY, SCORE = "similarity", "score"

Metrics = dict[str, float]
Content = TypeVar("Content")


class Trained(NamedTuple):
    """What one node sent back."""

    model: FlatModel
    metrics: Metrics


def read_replies(
    nodes: Sequence[int], replies: Iterable[Message], read: Callable[[Message], Content]
) -> tuple[dict[int, Content], dict[int, str]]:
    """What each of the nodes sent, or else what is wrong with it. Replies from other nodes are ignored."""
    by_node = defaultdict(list)
    for reply in replies:
        by_node[reply.metadata.src_node_id].append(reply)
    contents, problems = {}, {}
    for node in nodes:
        try:
            contents[node] = read(_single(by_node[node]))
        except Malformed as error:
            problems[node] = str(error)
    return contents, problems


def read_trained(reply: Message, layout: Layout) -> Trained:
    """A node's model and claims, checked against the layout."""
    metrics = read_metrics(reply, (SIZE, SCORE))
    arrays = _only(reply.content.array_records.values(), "ArrayRecord")
    return Trained(layout.flatten(layout.decode(arrays)), metrics)


def read_metrics(reply: Message, needed: Sequence[str] = (SIZE,)) -> Metrics:
    """The reply's finite scalar metrics, among them a positive size."""
    record = _only(reply.content.metric_records.values(), "MetricRecord")
    metrics = {name: float(value) for name, value in record.items() if _is_finite_number(value)}  # type: ignore[arg-type]
    for name in needed:
        if name not in metrics:
            raise Malformed(f"the metric {name!r} is {'not one finite number' if name in record else 'missing'}")
    if metrics[SIZE] <= 0:
        raise Malformed(f"the metric {SIZE!r} is not positive")
    return metrics


def mean_metrics(reported: Sequence[Metrics]) -> Metrics:
    """Each metric's mean over the nodes that report it, weighted by their sizes."""
    columns = defaultdict(list)
    for metrics in reported:
        for name in metrics.keys() - {SIZE, SCORE}:
            columns[name].append((metrics[name], metrics[SIZE]))
    means = {}
    for name in sorted(columns):
        values, sizes = torch.tensor(columns[name], dtype=torch.float64).T
        means[name] = float(values @ shares(sizes))
    return means


def _single(replies: list[Message]) -> Message:
    if len(replies) != 1:
        raise Malformed(f"{len(replies)} replies" if replies else "no reply")
    if replies[0].has_error():
        # A node writes the reason, and it goes to the server's log.
        raise Malformed(f"error: {(replies[0].error.reason or '')[:200]!r}")
    return replies[0]


def _only(records: Iterable[Content], kind: str) -> Content:
    found = list(records)
    if len(found) != 1:
        raise Malformed(f"the reply holds {len(found)} {kind}s, not 1")
    return found[0]


def _is_finite_number(value: object) -> bool:
    try:
        return isinstance(value, int | float) and math.isfinite(value)
    except OverflowError:
        return False
