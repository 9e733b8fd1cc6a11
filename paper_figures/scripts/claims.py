"""The paper's seven claims, each broken into checks that the results decide."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from fedqv.reporting.statistics import paired_difference
from fedqv.reporting.tables import Table
from paper_figures.scripts.measured import NOT_RUN, TABLE_1, Runs, experiment, studies

HOLDS, PARTLY, FAILS = "holds", "partly", "does not hold"


class Check(NamedTuple):
    statement: str
    values: list[float]
    """One for each measured case."""
    passes: Callable[[float], bool]
    form: str = "{:+.1f}"

    @property
    def passed(self) -> int:
        return sum(map(self.passes, self.values))

    @property
    def verdict(self) -> str:
        if not self.values:
            return NOT_RUN
        return HOLDS if self.passed == len(self.values) else PARTLY if 2 * self.passed >= len(self.values) else FAILS

    @property
    def span(self) -> str:
        ends = [self.form.format(end(self.values)) for end in (min, max)] if self.values else []
        return " to ".join(dict.fromkeys(ends)).replace("-", "−")


class Claim(NamedTuple):
    statement: str
    checks: list[Check]

    @property
    def verdict(self) -> str:
        verdicts = {check.verdict for check in self.checks} - {NOT_RUN}
        return verdicts.pop() if len(verdicts) == 1 else PARTLY if verdicts else NOT_RUN

    @property
    def caveat(self) -> str:
        made = sum(bool(check.values) for check in self.checks)
        return f" ({made} of {len(self.checks)} checks run)" if 0 < made < len(self.checks) else ""

    def table(self) -> Table:
        lines = [[c.statement, c.verdict, f"{c.passed} of {len(c.values)}", c.span] for c in self.checks]
        return Table(["Check", "Verdict", "Cases that pass", "Measured"], lines, name_columns=2)


def _pairs(runs: Runs, ours: str, baseline: str, metric: str, last: int) -> list[tuple[float, float]]:
    """For each case, the two rules' means over the seeds that both have."""
    pairs = []
    for case in runs.split("data", "attack", "malicious").values():
        first, second = (case.where(method=method).by_seed(metric, last) for method in (ours, baseline))
        if seeds := first.keys() & second.keys():
            pairs.append((np.mean([first[seed] for seed in seeds]), np.mean([second[seed] for seed in seeds])))
    return pairs


def _gains(runs: Runs, ours: str, baseline: str, last: int = 1) -> list[float]:
    return [first - second for first, second in _pairs(runs, ours, baseline, "acc", last)]


def _ratios(runs: Runs, ours: str, baseline: str, metric: str = "acc") -> list[float]:
    pairs = _pairs(runs, ours, baseline, metric, 1)
    return [first / second if second else math.inf if first else 1.0 for first, second in pairs]


def convergence_slope(rule: str) -> float:
    """The exponent of the mean optimality gap, fitted from round 100 on. O(1/T) is −1."""
    rounds, gaps = np.array(studies()["rounds"]), np.mean(studies()["gaps"][rule], axis=0)
    return float(np.polyfit(np.log(rounds[rounds >= 100]), np.log(gaps[rounds >= 100]), 1)[0])


def adaptive_budget_p() -> list[float]:
    """One-sided Wilcoxon signed-rank test, paired by data set, attack and seed."""
    gains = []
    for case in experiment("figure2c_adaptive_budget").split("data", "attack").values():
        adaptive, plain = (case.where(method=method).by_seed("acc") for method in ("Reputation + FedQV", "FedQV"))
        gains += [adaptive[seed] - plain[seed] for seed in adaptive.keys() & plain.keys()]
    return [float(wilcoxon(gains, alternative="greater").pvalue) if any(gains) else 1.0] if gains else []


def _behind_the_best(metric: str, best: Callable[..., float]) -> list[float]:
    cells = experiment("figure5_hyperparameters").on_shared_seeds().split("budget", "theta")
    if not all(cell.measured for cell in cells.values()):
        return []
    # At θ = 0.5 nothing is learnt, so no backdoor either.
    means = {place: cell.mean(metric, 10) for place, cell in cells.items() if place[1] < 0.5}
    return [abs(means[30, 0.2] - best(means.values()))]


def _gain_from_lying() -> list[float]:
    gains = []
    for case in experiment("claim6_false_scores").split("data").values():
        false, true = (case.where(attack=a).by_seed("attacker_weight", 100) for a in ("False scores", "True scores"))
        if (difference := paired_difference(false, true)).pairs:
            gains.append(100 * difference.mean)
    return gains


def claims() -> list[Claim]:
    table1, table2, table5 = experiment(*TABLE_1), experiment("table2_defences"), experiment("table5_multi_krum")
    fang = Runs(table1.where(attack="KrumAttack").entries + table1.where(attack="TrimAttack").entries)
    krum = (table5, "Multi-Krum + FedQV", "Multi-Krum")
    defences = ("Multi-Krum", "Trimmed-Mean", "Reputation")
    seven = [100 * curve["attacker_weight"].mean() for curve in experiment("figure4_weights").curves]
    no_attack = _gains(experiment("figure2a_convergence"), "FedQV", "FedAvg", 10)
    adaptive = _ratios(experiment("figure2c_adaptive_budget"), "Reputation + FedQV", "FedQV")
    combined = [gain for name in defences for gain in _gains(table2, f"{name} + FedQV", name)]
    times = "{:.2f}×"
    return [
        Claim(
            "Without attack FedQV converges as fast as FedAvg, at O(1/T) on a strongly convex problem",
            [
                Check("Accuracy at most 1 point below FedAvg's (last 10 rounds)", no_attack, lambda gain: gain >= -1),
                Check(
                    "The convex problem's gap falls as T to the −0.8 or faster",
                    [convergence_slope("FedQV")],
                    lambda slope: slope <= -0.8,
                    "{:+.2f}",
                ),
            ],
        ),
        Claim(
            "FedQV beats FedAvg under the attacks, by 4× under Krum and Trim",
            [
                Check("Accuracy above FedAvg's", _gains(table1, "FedQV", "FedAvg"), lambda gain: gain > 0),
                Check("At least 4× under Krum and Trim", _ratios(fang, "FedQV", "FedAvg"), lambda r: r >= 4, times),
            ],
        ),
        Claim(
            "Adaptive budgets add 26% under Gaussian and Scaling with 50% attackers",
            [
                Check("Accuracy at least 1.26× FedQV's", adaptive, lambda ratio: ratio >= 1.26, times),
                Check("Wilcoxon's p below 0.01", adaptive_budget_p(), lambda p: p < 0.01, "{:.2g}"),
            ],
        ),
        Claim(
            "FedQV improves Multi-Krum by 28% in accuracy and 70% in ASR, and improves every defence",
            [
                Check("Accuracy at least 1.28× Multi-Krum's", _ratios(*krum), lambda ratio: ratio >= 1.28, times),
                Check("ASR without trigger at most 0.3×", _ratios(*krum, "asr_untriggered"), lambda r: r <= 0.3, times),
                Check("ASR with trigger at most 0.3×", _ratios(*krum, "asr"), lambda ratio: ratio <= 0.3, times),
                Check("Accuracy above the defence's alone (Table 2)", combined, lambda gain: gain > 0),
            ],
        ),
        Claim(
            "Seven attackers among ten get no weight, and B = 30 with θ = 0.2 is best",
            [
                Check("The attackers' share of the weight is 0", seven, lambda share: share == 0, "{:.0f}%"),
                Check("Within 1 point of the best accuracy", _behind_the_best("acc", max), lambda d: d <= 1, "{:.1f}"),
                Check("Within 5 points of the lowest ASR", _behind_the_best("asr", min), lambda d: d <= 5, "{:.1f}"),
            ],
        ),
        Claim(
            "Reporting the true score is a dominant strategy",
            [Check("False scores win no more of the vote, in points", _gain_from_lying(), lambda gain: gain <= 0)],
        ),
        Claim(
            "The rule works on encrypted models",
            [Check("Within 1e-5 of the plain update", [studies()["encryption_error"]], lambda e: e <= 1e-5, "{:.0e}")],
        ),
    ]


def overview(judged: list[Claim]) -> Table:
    lines = [[str(number), claim.statement, claim.verdict + claim.caveat] for number, claim in enumerate(judged, 1)]
    return Table(["", "The paper's claim", "Verdict"], lines, name_columns=3)
