"""What every aggregator must keep to."""

import copy
import io
import math
from collections.abc import Callable
from dataclasses import fields, replace

import cloudpickle
import numpy as np
import torch
from torch import Tensor, nn

from fedqv._internal.plugins.fingerprint import state_digest
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.server import Server
from fedqv.aggregators.wrappers.base import prepare_broadcast, rules_in
from fedqv.core.randomness import seeded_torch, stream
from fedqv.core.reports import Outcome, Reports, similarity_scores
from fedqv.core.samples import Samples
from fedqv.models.flat import write

_LAYERS = (48, 6, 24, 4)
_ROUNDS = (1, 2, 3, 4)


def check_aggregator(aggregator: Aggregator, per_round: int = 10) -> None:
    """Run the contract on copies of an aggregator, with small made-up rounds.

    Args:
        aggregator: A rule that has not seen a round yet. It is left as it is.
        per_round: The parties in a round. Their ids are below 1.5 times this number.

    Raises:
        AssertionError: With one line for each part of the contract that is broken.

    Examples:
        >>> from fedqv.aggregators import Median
        >>> check_aggregator(Median())
    """
    aggregator.check(per_round)
    broken = []
    for promise, check in _CONTRACT.items():
        try:
            check(copy.deepcopy(aggregator), [_round(aggregator, per_round, round) for round in _ROUNDS])
        except AssertionError as error:
            broken.append(f"- {promise}: {error}")
        except Exception as error:
            broken.append(f"- {promise}: {type(error).__name__}: {' '.join(str(error).split())}")
    if broken:
        raise AssertionError("\n".join([f"{type(aggregator).__name__} breaks the aggregator contract:", *broken]))


def _nan_party(rule: Aggregator, rounds: list[Reports]) -> None:
    twin = copy.deepcopy(rule)
    for reports, value in zip(rounds, (math.nan, math.inf, -math.inf, math.nan), strict=True):
        reports.updates[0, 1] = value
        outcome = rule(reports)
        _expect_finite(outcome, f"with a {value} in one update")
        _expect(outcome.weights is None or outcome.weights[0] == 0, "the party has a weight")
        if len(reports) > 1:
            without = twin(reports.select(torch.arange(1, len(reports))))
            _expect(_close(outcome.update, without.update), "the update is not that of the other parties alone")


def _shrunken_round(rule: Aggregator, rounds: list[Reports]) -> None:
    for reports, left in zip(rounds, (3, 2, 1, 0), strict=True):
        reports.updates[left:] = math.nan
        _expect_finite(rule(reports), f"when screening leaves {left} of {len(reports)} parties")


def _extreme_updates(rule: Aggregator, rounds: list[Reports]) -> None:
    rounds[0].updates[:] = 0
    rounds[1].updates[:] = rounds[1].updates[0].clone()
    rounds[2].updates[0] *= 1e30
    cases = ("when all updates are 0", "when all updates are equal", "with one update near 1e30", "a round after that")
    for reports, case in zip(rounds, cases, strict=True):
        scores = similarity_scores(reports.updates, reports.global_model, rule.similarity)
        _expect_finite(rule(replace(reports, scores=scores)), case)


def _inputs_untouched(rule: Aggregator, rounds: list[Reports]) -> None:
    originals = copy.deepcopy(rounds)
    for reports in rounds:
        # Not through __call__, which would hide the fault behind a copy.
        rule.aggregate(reports)
    for reports, original in zip(rounds, originals, strict=True):
        for field in fields(reports):
            if isinstance(value := getattr(reports, field.name), Tensor):
                _expect(value.equal(getattr(original, field.name)), f"aggregate wrote to reports.{field.name}")


def _order_irrelevant(rule: Aggregator, rounds: list[Reports]) -> None:
    twin = copy.deepcopy(rule)
    for reports in rounds:
        order = torch.arange(len(reports)).roll(reports.round).flip(0)
        outcome, shuffled = rule(reports), twin(reports.select(order))
        _expect(_close(outcome.update, shuffled.update), "the update changes; break ties by party id, not by row")
        if outcome.weights is not None and shuffled.weights is not None:
            _expect(_close(outcome.weights[order], shuffled.weights), "the weights do not follow their parties")


def _repeatable(rule: Aggregator, rounds: list[Reports]) -> None:
    _expect_same(rule, copy.deepcopy(rule), rounds, "two copies disagree; draw from fedqv.core.randomness.stream")


def _checkpoint(rule: Aggregator, rounds: list[Reports]) -> None:
    resumed, file = copy.deepcopy(rule), io.BytesIO()
    for reports in rounds[:2]:
        _play(rule, reports)
    torch.save(rule.state_dict(), file)
    file.seek(0)
    try:
        state = torch.load(file, weights_only=True)
    except Exception as error:
        raise AssertionError("state_dict must hold only tensors and builtins") from error
    # As Lightning does, which leaves an empty state out of the checkpoint.
    if state:
        resumed.load_state_dict(state)
    # A rule inside may have forgotten something that would only show after many more rounds.
    for inner, twin in zip(rules_in(rule)[1:], rules_in(resumed)[1:], strict=False):
        same = state_digest(inner.state_dict()) == state_digest(twin.state_dict())
        _expect(same, f"the state of the {type(inner).__name__} inside is lost; extend fedqv.aggregators.Wrapper")
    _expect_same(rule, resumed, rounds[2:], "a resumed run differs; keep all that the rule remembers in state_dict")


def _copyable(rule: Aggregator, rounds: list[Reports]) -> None:
    rule(rounds[0])
    _expect_same(rule, cloudpickle.loads(cloudpickle.dumps(rule)), rounds[1:], "a pickled copy gives other results")


def _batch_norm(rule: Aggregator, rounds: list[Reports]) -> None:
    for reports in rounds:
        variances = torch.from_numpy(stream(0, "contract-buffers", reports.round).uniform(1, 2, (len(reports), 5)))
        outcome = rule(replace(reports, buffers=variances.float()))
        if not outcome.empty:
            between = outcome.buffers is not None and bool(((outcome.buffers >= 1) & (outcome.buffers <= 2)).all())
            _expect(between, "running variances between 1 and 2 did not give ones between 1 and 2")


def _wild_statistics(rule: Aggregator, rounds: list[Reports]) -> None:
    for reports in rounds[:1] if not rule.averages_buffers and len(rounds[0]) > 2 else ():
        for party in range(min(10, len(reports))):
            variances = torch.ones(len(reports), 3).index_fill_(0, torch.tensor(party), 1e4)
            outcome = copy.deepcopy(rule)(replace(reports, buffers=variances))
            held = outcome.buffers is None or bool((outcome.buffers <= 2).all())
            _expect(held, "one party's variance of 10,000 came through; leave Outcome.buffers out")


_CONTRACT: dict[str, Callable[[Aggregator, list[Reports]], None]] = {
    "a NaN party is left out": _nan_party,
    "a shrunken round works": _shrunken_round,
    "extreme updates give a finite result": _extreme_updates,
    "inputs are untouched": _inputs_untouched,
    "the order of parties is irrelevant": _order_irrelevant,
    "results repeat": _repeatable,
    "state survives a checkpoint": _checkpoint,
    "it can be sent to a worker": _copyable,
    "it works with BatchNorm": _batch_norm,
    "one party cannot set the statistics": _wild_statistics,
}


def _round(rule: Aggregator, count: int, round: int) -> Reports:
    """Updates around a common direction, at unequal distances, from parties that come and go."""
    random, columns = stream(0, "contract", round), sum(_LAYERS)
    global_model, direction = torch.from_numpy(random.normal(size=(2, columns))).float()
    scatter = random.normal(size=(count, columns)) * random.uniform(0.5, 2, (count, 1))
    scatter[random.random((count, columns)) < 0.05] *= 30
    updates = 0.1 * (direction + torch.from_numpy(scatter).float())
    return Reports(
        updates=updates,
        sizes=torch.from_numpy(random.integers(20, 200, count).astype(np.float64)),
        scores=similarity_scores(updates, global_model, rule.similarity),
        parties=torch.from_numpy(random.permutation(count + count // 2)[:count]),
        global_model=global_model,
        round=round,
        layers=_LAYERS,
        server_update=0.1 * direction if any(each.needs_server_update for each in rules_in(rule)) else None,
        server=_server(global_model, round),
    )


def _server(global_model: Tensor, round: int) -> Server:
    """A model of two dense layers, and 20 samples of 8 features in 4 classes."""
    with seeded_torch(0):
        model = nn.Sequential(nn.Linear(8, 6), nn.Tanh(), nn.Linear(6, 4))
        samples = Samples(torch.randn(20, 8), torch.arange(20) % 4)
    write(model.parameters(), global_model)
    return Server(lambda: copy.deepcopy(model), lambda: samples, round)


def _play(rule: Aggregator, reports: Reports) -> Outcome:
    """The outcome, with any change before the round counted into its update."""
    changes: list[Tensor] = []
    prepare_broadcast(rule, lambda: _server(reports.global_model, reports.round), changes.append)
    outcome = rule(reports)
    return replace(outcome, update=outcome.update + sum(changes))


def _expect_same(rule: Aggregator, twin: Aggregator, rounds: list[Reports], message: str) -> None:
    for reports in rounds:
        first, second = _play(rule, reports), _play(twin, reports)
        _expect(_close(first.update, second.update), message)
        _expect(first.details.keys() == second.details.keys(), message)
        _expect(all(_close(column, second.details[name]) for name, column in first.details.items()), message)


def _expect_finite(outcome: Outcome, case: str) -> None:
    _expect(bool(outcome.update.isfinite().all()), f"the update is not finite {case}")


def _close(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=1e-5, atol=1e-6, equal_nan=True)


def _expect(condition: object, message: str) -> None:
    if not condition:
        raise AssertionError(message)
