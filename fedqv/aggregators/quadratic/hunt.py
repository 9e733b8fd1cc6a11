"""The server's search for triggers, and what it does with them. docs/guarded.md has the equations."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedqv.models.flat import make_dense, trainable
from fedqv.models.handling import logits_of

PATCH_PRICE, VEIL_PRICE = 0.03, 0.06
"""In nats: of a patch's Σ mask, and of a veil's Σ mask²."""
PATCH_RATE, VEIL_RATE = 0.1, 0.025
CHEAPEST, SWEEP = 3, 5
"""A round's search takes the cheapest of each kind, and enough of the stalest to reach all in so many rounds."""
SEARCH_STEPS, SEARCH_IMAGES = 10, 72
"""The images of a step are shared out among its candidates."""
SUSPECTS = 2
"""How many of each kind the parties are tested with."""
TEST_IMAGES = 24
REPAIR_STEPS, REPAIR_IMAGES, REPAIR_RATE, REPAIR_CLIP = 10, 24, 0.02, 2.0
DEAREST_BACKDOOR = 0.7
"""In nats. Every model has dearer triggers of its own, and unlearning those only costs accuracy."""
WORKS_FROM = 0.3
"""A suspect is unlearnt if it takes this share of the other classes' samples to its own."""


class Span(NamedTuple):
    """Each channel's least and greatest value, between which a pattern lies, and the columns that it must not touch."""

    low: Tensor
    high: Tensor
    codes: list[int]


@dataclass(frozen=True)
class Candidates:
    """For each class a patch, which is charged for its area, then for each a veil, which may cover all but faintly."""

    target: Tensor
    is_veil: Tensor
    looks: Tensor
    """(k, 1 + channels, …): a mask and a pattern, all from 0 to 1."""
    squares: Tensor
    """The running mean of their squared gradients."""
    cost: Tensor
    """The loss toward the target, plus the price. The lower, the more like a backdoor."""
    searched: Tensor
    """The last round in which it was."""

    @classmethod
    def fresh(cls, x: Tensor, classes: int) -> Self:
        channels, *sides = _as_images(x).shape[1:]
        looks = torch.full((2 * classes, 1 + channels, *sides), 0.5).index_fill_(1, torch.tensor(0), 0.05)
        kinds, never = torch.arange(2 * classes) >= classes, torch.zeros(2 * classes)
        return cls(torch.arange(classes).repeat(2), kinds, looks, 0 * looks, never + torch.inf, never.long())

    def columns(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def select(self, rows: Tensor) -> Self:
        return type(self)(**{name: column[rows] for name, column in self.columns().items()})

    def lowest(self, values: Tensor, count: int) -> Tensor:
        """The rows of each kind's lowest values."""
        order = values.view(2, -1).argsort(dim=1, stable=True)[:, :count]
        return (order + torch.tensor([[0], [len(values) // 2]])).flatten()

    def suspects(self) -> Self:
        return self.select(self.lowest(self.cost, SUSPECTS))

    def stamp(self, x: Tensor, span: Span) -> Tensor:
        """(k · samples, …): all samples under the first candidate, then under the second, and so on."""
        mask, pattern = self.looks[:, None, :1], torch.lerp(span.low, span.high, self.looks[:, None, 1:])
        stamped = torch.lerp(_as_images(x), pattern, mask).reshape(-1, *x.shape)
        if span.codes:
            stamped[:, :, span.codes] = x[:, span.codes]
        return stamped.flatten(0, 1)

    def price(self) -> Tensor:
        mask = self.looks[:, 0].flatten(1)
        return torch.where(self.is_veil, VEIL_PRICE * mask.square().sum(1), PATCH_PRICE * mask.sum(1))


def span_of(x: Tensor, codes: Sequence[int] = ()) -> Span:
    """Category codes are left out: they have no gradient, and a blend of two may be no category at all."""
    if codes and x.ndim == 2:  # A table's columns share one span.
        x = x[:, [column for column in range(x.shape[1]) if column not in codes]]
    images = _as_images(x)
    return Span(images.amin(dim=(0, 2), keepdim=True)[0], images.amax(dim=(0, 2), keepdim=True)[0], list(codes))


def search(candidates: Candidates, model: nn.Module, x: Tensor, round: int, codes: Sequence[int] = ()) -> Candidates:
    """Some steps of RMSProp on the cheapest candidates and on the stalest."""
    cheapest, classes = candidates.lowest(candidates.cost, CHEAPEST), len(candidates.cost) // 2
    stalest = candidates.lowest(candidates.searched.index_fill(0, cheapest, round), max(CHEAPEST, classes // SWEEP))
    rows = torch.cat([cheapest, stalest]).unique()
    images = max(2, SEARCH_IMAGES // len(rows))
    active, span, costs = candidates.select(rows), span_of(x, codes), list[Tensor]()
    for _ in range(SEARCH_STEPS):
        trial = replace(active, looks=active.looks.clone().requires_grad_())
        logits = logits_of(model, trial.stamp(x[torch.randint(len(x), (images,))], span))
        losses = F.cross_entropy(logits, active.target.repeat_interleave(images), reduction="none")
        cost = losses.view(len(rows), -1).mean(dim=1) + trial.price()
        gradient = torch.autograd.grad(cost.sum(), trial.looks)[0].nan_to_num(0, 0, 0)
        squares = torch.where(active.squares > 0, active.squares.lerp(gradient.square(), 0.1), gradient.square())
        rate = torch.where(active.is_veil, VEIL_RATE, PATCH_RATE).view(-1, 1, 1)
        looks = (active.looks - rate * gradient / (squares.sqrt() + 1e-8)).clamp(0, 1)
        active, costs = replace(active, looks=looks, squares=squares), [*costs, cost.detach()]
    cost = torch.stack(costs[len(costs) // 2 :]).mean(dim=0).nan_to_num(torch.inf)
    active = replace(active, cost=cost, searched=torch.full_like(active.searched, round))
    return Candidates(**{k: v.index_copy(0, rows, getattr(active, k)) for k, v in candidates.columns().items()})


def unlearn(suspects: Candidates, model: nn.Module, x: Tensor, codes: Sequence[int] = ()) -> None:
    """Train the model to answer with the cheap suspects that work on it as it does without."""
    suspects, span = suspects.select(suspects.cost < DEAREST_BACKDOOR), span_of(x, codes)
    if not len(suspects.cost):
        return
    with torch.no_grad():
        answers = logits_of(model, x).softmax(dim=1)
        stamped = logits_of(model, suspects.stamp(x[:TEST_IMAGES], span)).argmax(dim=1).view(len(suspects.cost), -1)
    others = answers[:TEST_IMAGES].argmax(dim=1) != suspects.target[:, None]
    works = ((stamped == suspects.target[:, None]) & others).sum(dim=1) > WORKS_FROM * others.sum(dim=1)
    working = works.nonzero()
    parameters = trainable(model)
    optimizer = torch.optim.SGD(parameters, REPAIR_RATE)
    for step in range(REPAIR_STEPS if len(working) else 0):
        rows = torch.randint(len(x), (REPAIR_IMAGES,))
        inputs = torch.cat([x[rows], suspects.select(working[step % len(working)]).stamp(x[rows], span)])
        optimizer.zero_grad()
        F.cross_entropy(logits_of(model, inputs), answers[rows].repeat(2, 1)).backward()
        make_dense(parameters)
        nn.utils.clip_grad_norm_(parameters, REPAIR_CLIP)
        optimizer.step()


@torch.no_grad()
def lifts(suspects: Candidates, models: Iterable[nn.Module], x: Tensor, codes: Sequence[int] = ()) -> Tensor:
    """(models, suspects): how much more stamping raises the target's logit than it raises the mean logit."""
    count, found = min(TEST_IMAGES, len(x)), []
    inputs = torch.cat([x[:count], suspects.stamp(x[:count], span_of(x, codes))])
    for model in models:
        logits = logits_of(model, inputs).double().view(1 + len(suspects.cost), count, -1).mean(dim=1)
        raised = logits[1:] - logits[0]
        found.append(raised.gather(1, suspects.target[:, None])[:, 0] - raised.mean(dim=1))
    return torch.stack(found)


def _as_images(x: Tensor) -> Tensor:
    """(samples, channels, places). A table has one channel."""
    return x.flatten(2) if x.ndim > 2 else x[:, None]
