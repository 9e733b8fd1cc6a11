"""The class that every aggregation rule extends."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor

from fedqv._internal.arguments import RemembersArguments
from fedqv.aggregators._guards import bad_answer, blamed, private, returned_tensor, returned_weights
from fedqv.aggregators._math.matrix import by_columns, spread, weighted_sum
from fedqv.aggregators._math.sorting import median
from fedqv.core.errors import PluginError
from fedqv.core.reports import Outcome, Reports, Similarity
from fedqv.core.screening import sound
from fedqv.core.turnout import Turnout
from fedqv.voting import shares

if TYPE_CHECKING:
    from fedqv.aggregators.server import Server
    from fedqv.aggregators.weighted import Weighing


class Vote(Protocol):
    """FedQV's vote in one round, as its defence gets it. The defence holds it once."""

    def __call__(self, among: Tensor | None = None, reputation: Tensor | None = None) -> "Weighing":
        """Charge the voters, and return every party's weight.

        Args:
            among: (n,) bool: the only parties that vote and pay.
            reputation: (n,) from 0 to 1, for the adaptive budget.
        """


class Aggregator(RemembersArguments, Callback):
    """Turns a round's reports into an update of the global model.

    A subclass writes `aggregate`, and keeps anything that it remembers in `state_dict`, as tensors and builtins.
    It needs no Trainer: `aggregator(reports)` works anywhere.

    Examples:
        >>> from fedqv.testing import toy_reports
        >>> class Smallest(Aggregator):
        ...     def aggregate(self, reports):
        ...         return reports.updates.amin(dim=0)
        >>> Smallest()(toy_reports([[1, 5], [2, 3]])).update
        tensor([1., 3.])
    """

    similarity: Similarity = "cosine"
    """The score that parties are asked to report."""
    needs_server_update: bool = False
    """Whether the server must train on its own data (`data.server_samples`) for `reports.server_update`."""
    needs_server_data: bool = False
    """Whether it reads `reports.server.data`, so that a run without `data.server_samples` is refused."""
    needs_every_party: bool = False
    """Whether `per_round` must equal `data.parties`."""
    needs_trained_model: bool = False
    """Whether it is meant to start from a trained model. It describes, and restricts nothing."""
    averages_buffers: bool | None = None
    """True to have buffers, such as BatchNorm statistics, averaged by the weights. Otherwise they take their median
    over all parties, which no one attacker can move far."""

    def aggregate(self, reports: Reports) -> Tensor | Outcome:
        """The update to add. The reports are screened already: finite, and at least one.

        Args:
            reports: The round's updates, with the sizes and the scores that the parties claim.
        """
        raise PluginError(f"{type(self).__name__}.aggregate is missing: define aggregate(self, reports)")

    def before_round(self, server: "Server") -> Tensor | None:
        """(d,): a change to the global model before it goes to the parties. It stays, even if the round is empty.

        It is called on a rule inside another too, which therefore need not pass it on.

        Args:
            server: Gives copies of the global model, and the server's samples.
        """
        return None

    def set_turnout(self, turnout: Turnout) -> None:
        """Told before `check`, so that the rule can work out what was left out. A rule inside another is told too.

        Args:
            turnout: The numbers of parties, of reports in a round, and of attackers to expect among those.
        """

    def derived_arguments(self) -> dict[str, float]:
        """The arguments that were left out, with the values that `set_turnout` gave them."""
        return {}

    def check(self, per_round: int) -> None:
        """Raise ConfigError, before any training, if the rule cannot work with this many parties in a round.

        Args:
            per_round: The number of reports that the rule gets in a round.
        """

    def metrics(self) -> dict[str, float]:
        """Figures about the latest round, to be logged beside the accuracy."""
        return {}

    def standing(self, reports: Reports) -> dict[str, Tensor]:
        """The (n,) columns of `Outcome.details` that have a value even for screened parties, such as a budget.

        Args:
            reports: The whole round's reports, with those that were screened out.
        """
        return {}

    def join_vote(self, reports: Reports, vote: Vote) -> Outcome:
        """What the rule does as `FedQV.defence`. By default all vote, and it aggregates those who got a weight.

        It sees their weights in place of their sizes.

        Args:
            reports: The round's screened reports.
            vote: Holds FedQV's vote and returns the weights. Call it once.
        """
        weighing = vote()
        voters = weighing.weights > 0
        if not voters.any():
            return Outcome(torch.zeros_like(reports.global_model), weighing.weights, weighing.details)
        outcome = self._decide(replace(reports, sizes=weighing.weights).select(voters))
        details = {name: spread(column, voters, math.nan) for name, column in outcome.details.items()}
        weights = weighing.weights if outcome.weights is None else spread(outcome.weights, voters, 0.0)
        return Outcome(outcome.update, weights, details | weighing.details)

    def check_as_defence(self, per_round: int) -> int | None:
        """`check`, as `FedQV.defence`. Returns how many parties vote, or None if their scores do not decide that.

        Args:
            per_round: The number of parties in a round.
        """
        self.check(per_round)
        return per_round

    def __call__(self, reports: Reports) -> Outcome:
        """Screen the reports, aggregate the sound ones, and answer for every row of `reports`.

        Args:
            reports: A round's reports, which may hold NaN, infinities or impossible claims.
        """
        reports = _uniform(reports)
        kept = sound(reports, self.similarity)
        if kept.any():
            outcome = self._decide(reports if kept.all() else reports.select(kept))
        else:
            outcome = Outcome(reports.updates.new_zeros(reports.global_model.shape), weights=torch.zeros(0))

        details = {name: spread(column, kept, math.nan) for name, column in outcome.details.items()}
        if not kept.all():
            for name, column in self.standing(reports).items():
                details[name] = torch.where(kept, details.get(name, column), column)
        details["screened"] = (~kept).double()
        weights = None if outcome.weights is None else spread(outcome.weights, kept, 0.0)
        return replace(outcome, weights=weights, details=details)

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, batch: Any, batch_idx: int
    ) -> None:
        federation: Any = pl_module
        federation.adopt(self(outputs["reports"]))

    def __getstate__(self) -> dict[str, Any]:
        # A Trainer hangs its module's logging methods on each callback; a copy must not drag the federation along.
        lent = {name for name in ("log", "log_dict") if hasattr(vars(self).get(name), "__self__")}
        return {name: value for name, value in vars(self).items() if name not in lent}

    def _decide(self, reports: Reports) -> Outcome:
        """Run `aggregate` on sound reports, check its answer, and fill in what it left out."""
        method, count = self.aggregate, len(reports)
        with blamed(method):
            answer = method(private(reports, self))
        if not isinstance(answer, Outcome):
            answer = Outcome(answer)
        if not isinstance(answer.details, dict):
            raise bad_answer(method, f"must return details as a dict of tensors, not {type(answer.details).__name__}")

        update = returned_tensor(method, "the update", answer.update, tuple(reports.global_model.shape))
        update = update.to(reports.updates.dtype)
        details = {
            name: returned_tensor(method, f"details[{name!r}]", column, (count,))
            for name, column in answer.details.items()
        }
        weights = None if answer.weights is None else returned_weights(method, answer.weights, count)
        if weights is not None and not weights.any():
            return Outcome(torch.zeros_like(update), weights, details)
        if weights is not None and abs(float(weights.sum()) - 1) > 1e-12:
            weights = shares(weights)

        if reports.buffers is None or not reports.buffers.shape[1]:
            return Outcome(update, weights, details)
        if answer.buffers is None and not self.averages_buffers:
            # Over all parties: an update can look ordinary, and get a weight, while its statistics are wild.
            buffers = by_columns(reports.buffers, median)
        elif answer.buffers is None:
            buffers = weighted_sum(reports.buffers.double(), shares(torch.ones(count)) if weights is None else weights)
        else:
            buffers = returned_tensor(method, "the buffers", answer.buffers, (reports.buffers.shape[1],))
        return Outcome(update, weights, details, buffers.to(reports.buffers.dtype))


def _uniform(reports: Reports) -> Reports:
    """The reports in the types that rules count on, whoever built them."""
    count, columns = len(reports), len(reports.global_model)
    shapes = {"updates": (count, columns), "sizes": (count,), "scores": (count,)}
    for name, shape in shapes.items():
        if (found := tuple(getattr(reports, name).shape)) != shape:
            raise ValueError(f"reports.{name} has the shape {found}; {count} parties and this model need {shape}")
    if len(reports.parties.unique()) < count:
        raise ValueError("reports.parties names a party twice")
    dtype = torch.float64 if reports.updates.dtype == torch.float64 else torch.float32
    return replace(
        reports,
        updates=reports.updates.detach().to(dtype),
        sizes=reports.sizes.detach().double(),
        scores=reports.scores.detach().double(),
        global_model=reports.global_model.detach().to(dtype),
        buffers=None if reports.buffers is None else reports.buffers.detach(),
        server_update=None if reports.server_update is None else reports.server_update.detach().to(dtype),
    )
