"""Small studies that need no data set, for claims 1, 6 and 7: python -m reproduce.studies"""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from fedqv import Aggregator, Reports
from fedqv._internal.files import write_text
from fedqv.aggregators import FedAvg, FedQV
from fedqv.core.randomness import stream
from fedqv.core.reports import similarity_scores
from fedqv.privacy import secure
from fedqv.privacy.settings import PrivacySettings
from fedqv.voting import cast_votes
from reproduce.results import STUDIES

PARTIES, PER_ROUND, LOCAL_STEPS, DIMENSIONS = 100, 10, 5, 20
ROUNDS, SEEDS = 1000, 5
# Every party's curvatures lie between these, and the step size is the theorem's 2 / (μ(γ + t)) with γ = 8L/μ.
MU, L = 1.0, 4.0

VOTES: dict[str, dict[str, Any]] = {"text": {}, "released": {"charge": "credits", "penalty": False}}
# The paper's budget of 30 is for 100 rounds.
RULES: dict[str, Callable[[], Aggregator]] = {
    "FedAvg": FedAvg,
    "FedQV (B = 30)": FedQV,
    "FedQV (B = 300)": lambda: FedQV(budget=300),
    "FedQV (as released, B = 300)": lambda: FedQV(budget=300, on_empty="uniform", **VOTES["released"]),
}


def _reports(updates: np.ndarray, model: np.ndarray, parties: np.ndarray, round: int) -> Reports:
    sent, start = torch.from_numpy(updates), torch.from_numpy(model)
    return Reports(sent, torch.ones(len(sent)), similarity_scores(sent, start), torch.from_numpy(parties), start, round)


def optimality_gaps(rule: Aggregator, seed: int) -> np.ndarray:
    """F(w) − F(w*) after each round, where party i has the loss ½ Σ hᵢ (w − cᵢ)² and noisy gradients."""
    problem = stream(seed, "convex problem")
    curvatures = problem.uniform(MU, L, (PARTIES, DIMENSIONS))
    centres = problem.normal(size=DIMENSIONS) + 0.5 * problem.normal(size=(PARTIES, DIMENSIONS))
    optimum = (curvatures * centres).sum(axis=0) / curvatures.sum(axis=0)
    model, gaps = problem.normal(size=DIMENSIONS), []
    for round in range(ROUNDS):
        draws = stream(seed, "convex round", round)
        parties = draws.permutation(PARTIES)[:PER_ROUND]
        local = np.tile(model, (PER_ROUND, 1))
        for step in range(round * LOCAL_STEPS, (round + 1) * LOCAL_STEPS):
            gradient = curvatures[parties] * (local - centres[parties]) + draws.normal(size=local.shape)
            local -= 2 / (MU * (8 * L / MU + step)) * gradient
        model = model + rule(_reports(local - model, model, parties, round + 1)).update.numpy()
        gaps.append(0.5 * (curvatures.mean(axis=0) * (model - optimum) ** 2).sum())
    return np.array(gaps)


def lying_pays(power: int, vote: dict[str, Any], rounds: int = 200) -> float:
    """The share of random rounds in which a party that would vote does better with a false score.

    As in the paper's proof, it gains its value if it votes, and pays its vote squared. The value is its true vote to
    this power.
    """

    def own_vote(scores: torch.Tensor) -> float:
        return cast_votes(scores, torch.ones(PER_ROUND), torch.full((PER_ROUND,), 30.0), **vote).votes[0].item()

    outcomes = []
    for round in range(rounds):
        scores = torch.from_numpy(stream(0, "truthfulness study", round).uniform(size=PER_ROUND))
        if true := own_vote(scores):
            lies = [own_vote(torch.cat([lie[None], scores[1:]])) for lie in torch.linspace(0, 1, 41).double()]
            outcomes.append(max(true**power * (cast > 0) - cast**2 for cast in lies) > true**power - true**2 + 1e-9)
    return float(np.mean(outcomes))


def encryption_error(vote: dict[str, Any], rounds: int = 5, parameters: int = 21_840) -> float:
    """The largest difference in any coordinate between FedQV on ciphertexts and on plain updates."""
    plain, encrypted = FedQV(**vote), secure(FedQV(**vote), PrivacySettings(encrypted=True))
    errors = []
    for round in range(1, rounds + 1):
        draws = stream(0, "encryption study", round)
        model, updates = draws.normal(0, 0.1, parameters), draws.normal(0, 0.01, (PER_ROUND, parameters))
        reports = _reports(updates, model, np.arange(PER_ROUND), round)
        expected, found = plain(reports), encrypted(reports)
        if not found.empty:  # A round with too few voters is skipped on purpose.
            errors.append(float((expected.update - found.update).abs().max()))
    return max(errors)


def main() -> None:
    kept = np.unique(np.geomspace(1, ROUNDS, 40).round().astype(int))
    gaps = {
        name: [[float(f"{gap:.4g}") for gap in optimality_gaps(rule(), seed)[kept - 1]] for seed in range(SEEDS)]
        for name, rule in RULES.items()
    }
    errors = {protocol: float(f"{encryption_error(vote):.2g}") for protocol, vote in VOTES.items()}
    lying = {
        protocol: {str(power): round(lying_pays(power, vote), 3) for power in (1, 2)}
        for protocol, vote in VOTES.items()
    }
    content = {"rounds": kept.tolist(), "gaps": gaps, "encryption_error": errors, "lying_pays": lying}
    write_text(STUDIES, json.dumps(content) + "\n")


if __name__ == "__main__":
    main()
