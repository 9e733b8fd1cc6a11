"""GuardedFedQV: AuditedFedQV with a server that searches for backdoor triggers."""

from dataclasses import replace
from typing import Any, Literal, get_args

import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import clip_factors, dots, norms, weighted_sum
from fedqv.aggregators.inspecting._server import server_of
from fedqv.aggregators.quadratic import audit, hunt, spectral
from fedqv.aggregators.quadratic.audited import CLIP_AT, AuditedFedQV
from fedqv.aggregators.server import Server
from fedqv.core.arguments import positive
from fedqv.core.errors import require
from fedqv.core.randomness import seeded_torch, stream_key
from fedqv.core.reports import Outcome, Reports
from fedqv.models.flat import flatten
from fedqv.models.handling import logits_of
from fedqv.voting import shares

Step = Literal["search", "unlearning", "spike", "habit", "audit", "budget"]

DEBTORS_PART = 0.25
"""A debtor's weight in the habit, and in the round's reference for lifts and spikes."""
LEAST_SPREADS = {"lifts": 0.5, "spikes": 0.06}
"""Lifts are in logits, and spikes are logarithms."""
FADING = 0.9
"""What is left after a round of the evidence against the update that the search looks at."""
HABIT_HALF_LIFE, REPORTS_TO_TRUST_A_HABIT = 60, 20
LEAST_SHORTFALL, SHORTFALL_IN_SPREADS = 0.5, 3.0
"""An agreement fails if it lacks both this share of the typical one and so many spreads."""


class GuardedFedQV(AuditedFedQV):
    """`AuditedFedQV` with a server that searches for triggers, unlearns them, and fails the parties that plant them.

    For each class the server keeps searching for the smallest patch and the faintest full-image trigger that force
    that class. Besides the outlier test of `AuditedFedQV`, an update must pass three tests:

    - trigger sensitivity (`lift`): its model must not respond to a candidate trigger far more than the others do;
    - spectral (`spike`): it must not react to one feature that the server's samples lack far more than the others do;
    - sign agreement (`habit`): its signs must agree with those that updates usually have, as far as the others' do.

    The rule is not told the trigger, the target or the number of attackers. It searches no column of category codes.
    It is fedqv's own, and was designed for 200 server samples.

    The search is after Neural Cleanse: Wang et al., "Neural Cleanse: Identifying and Mitigating Backdoor Attacks in
    Neural Networks", IEEE S&P 2019.

    Args:
        tolerance: How many robust standard deviations an update may lie from the typical one, in the outlier,
            trigger-sensitivity and spectral tests.
        without: A step to leave out, for ablations: the `search`, the `unlearning`, the spectral test (`spike`), the
            sign-agreement test (`habit`), the outlier test (`audit`) or the `budget`. Without the search there is
            nothing to unlearn either.

    Examples:
        >>> from fedqv.testing import toy_models
        >>> rule, reports = GuardedFedQV(), toy_models([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]])  # Two are copies.
        >>> rule.before_round(reports.server)
        >>> rule(reports).weights.tolist()
        [0.5, 0.5, 0.0, 0.0]
    """

    needs_server_data = True
    results_version = 1

    def __init__(self, tolerance: float = 4.0, without: Step | None = None) -> None:
        super().__init__(positive("GuardedFedQV.tolerance", tolerance))
        steps = get_args(Step)
        require(without in (None, *steps), f"GuardedFedQV.without must be one of {', '.join(steps)}, not {without!r}")
        self.without = without
        self._candidates: hunt.Candidates | None = None
        nothing, none_yet = torch.zeros(()), torch.zeros(0, dtype=torch.float64)
        # The mean signs; the update that failed worst of late, and how badly; the recent reports' figures.
        self._memory = dict.fromkeys(("habit", "worst", "by"), nothing)
        self._memory |= dict.fromkeys(("agreements", "lifts", "spikes"), none_yet)

    def before_round(self, server: Server) -> None:
        if self.without == "search":
            return
        # Once its carriers are shut out, a trigger fades from the global model, and lives on only in theirs.
        x, model = server.data.x, server.model(self._memory["worst"]).requires_grad_(False)
        require(
            x.is_floating_point() and len(server.codes) < x.shape[1],
            "GuardedFedQV searches by gradients on the inputs, and this model takes ids",
        )
        with seeded_torch(stream_key(server.seed, "trigger search", server.round)), torch.enable_grad():
            known = self._candidates or hunt.Candidates.fresh(x, logits_of(model, x[:2]).shape[1])
            self._candidates = hunt.search(known, model, x, server.round, server.codes)

    def aggregate(self, reports: Reports) -> Outcome:
        outcome = super().aggregate(reports)
        if self._candidates is None or self.without == "unlearning" or outcome.empty:
            return outcome
        server = server_of(reports)
        model = server.model(outcome.update)
        before = flatten(model).parameters
        with seeded_torch(stream_key(reports.seed, "unlearning", reports.round)), torch.enable_grad():
            hunt.unlearn(self._candidates.suspects(), model, server.data.x, server.codes)
        return replace(outcome, update=outcome.update + (flatten(model).parameters - before).nan_to_num(0, 0, 0))

    def metrics(self) -> dict[str, float]:
        if self._candidates is None:
            return {}
        cheapest = self._candidates.cost.argmin()
        return {
            "suspected_class": int(self._candidates.target[cheapest]),
            "trigger_cost": self._candidates.cost.min().item(),
        }

    def state_dict(self) -> dict[str, Any]:
        candidates = None if self._candidates is None else self._candidates.columns()
        return super().state_dict() | {"candidates": candidates, "memory": dict(self._memory)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self._candidates = None if state_dict["candidates"] is None else hunt.Candidates(**state_dict["candidates"])
        self._memory = dict(state_dict["memory"])

    def _judge(self, reports: Reports, suspicion: Tensor, say: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        part = torch.where(self._balance(reports.parties) < 0, DEBTORS_PART, 1.0)
        say = say if say.any() else torch.ones_like(say)
        found = {"outlier": suspicion, "lift": self._lift(reports, part, say), "spike": self._spike(reports, part, say)}
        worst = found["lift"].maximum(found["spike"])
        worst = worst if self.without == "audit" else worst.maximum(suspicion)
        passed = worst <= self.tolerance
        # Attackers' signs can be far steadier than honest ones, so a few would soon make the habit theirs.
        habit, least = self._habit(reports, part * passed, say)
        if self.without != "habit":
            passed &= habit >= least
            worst = worst.maximum(self.tolerance * (1 - habit) / (1 - least))
        return passed, found | {"habit": habit, "suspicion": worst}

    def _lift(self, reports: Reports, part: Tensor, say: Tensor) -> Tensor:
        """(n,): how far each model strengthens the suspect that it strengthens most, in spreads."""
        lifts = torch.zeros_like(reports.sizes)[:, None]
        if self._candidates is not None:
            server = server_of(reports)
            models = map(server.model, reports.updates)
            lifts = hunt.lifts(self._candidates.suspects(), models, server.data.x, server.codes)
        spreads = self._excess("lifts", lifts.nan_to_num(1e9).clamp(-1e9, 1e9), part, say)
        self._keep_the_worst(reports, spreads)
        return spreads

    def _spike(self, reports: Reports, part: Tensor, say: Tensor) -> Tensor:
        """(n,): how much of each update reacts to one feature that the server's samples lack, in spreads."""
        if self.without == "spike":
            return torch.zeros_like(reports.sizes)
        server = server_of(reports)
        with seeded_torch(stream_key(reports.seed, "spectral test", reports.round)):
            spikes = spectral.spikes(reports.updates, server.model(), server.data.x)
        return self._excess("spikes", spikes[:, None], part, say)

    def _excess(self, name: str, values: Tensor, part: Tensor, say: Tensor) -> Tensor:
        """(n,): each row's largest lead over a column's lower quartile, in spreads of the recent reports' leads."""
        leads = (values - torch.tensor([audit.quantile(column, part, 0.25) for column in values.T])).amax(dim=1)
        return audit.in_spreads(leads, self._noted(name, leads, len(say)), say, LEAST_SPREADS[name])

    def _keep_the_worst(self, reports: Reports, spreads: Tensor) -> None:
        by, row = FADING * self._memory["by"], spreads.argmax()
        if spreads[row] > by.clamp(min=self.tolerance):
            lengths = norms(reports.updates)
            factor = clip_factors(lengths, CLIP_AT * float(lengths.median()))[row]
            self._memory |= {"worst": (reports.updates[row] * factor).float(), "by": spreads[row].clamp(max=100)}
        else:
            self._memory |= {"by": by} | ({} if by > self.tolerance else {"worst": torch.zeros(())})

    def _habit(self, reports: Reports, part: Tensor, say: Tensor) -> tuple[Tensor, float]:
        """(n,): each update's agreement with the usual signs, as a share of the typical one; and the least to pass."""
        signs, usual = reports.updates.sign(), self._memory["habit"].expand_as(reports.global_model)
        telling = usual * usual.abs()
        agreements = (dots(signs, telling) / norms(usual[None]).square()).nan_to_num(0)
        kept = 0.5 ** (len(reports) / HABIT_HALF_LIFE)
        self._memory["habit"] = kept * usual + (1 - kept) * weighted_sum(signs, shares(part))
        recent = self._noted("agreements", agreements, len(say))
        typical = audit.quantile(recent, say, 0.6)
        if len(say) - len(reports) < REPORTS_TO_TRUST_A_HABIT or typical <= 0:
            return torch.ones_like(agreements), 0.0
        # Where the signs follow no firm habit, as under BatchNorm, honest agreements scatter down to 0.
        shortfall = max(LEAST_SHORTFALL, SHORTFALL_IN_SPREADS * audit.spread(recent, say) / typical)
        return agreements / typical, 1 - shortfall

    def _noted(self, name: str, latest: Tensor, count: int) -> Tensor:
        self._memory[name] = torch.cat([self._memory[name], latest])[-count:]
        return self._memory[name]

    def _sell_votes(self, parties: Tensor, wanted: Tensor, passed: Tensor) -> Tensor:
        return wanted * passed if self.without == "budget" else super()._sell_votes(parties, wanted, passed)
