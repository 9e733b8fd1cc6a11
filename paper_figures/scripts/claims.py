"""The paper's seven claims, each broken into checks that the results decide."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from fedqv.reporting.compare.statistics import paired_difference
from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import NOT_RUN, PROTOCOL_NAMES, TABLE_1, Runs, experiment, studies

HOLDS, PARTLY, FAILS = "holds", "partly", "does not hold"
TIMES = "{:.2f}×"
# With fewer pairs than this, no outcome of the test has a p below 0.01.
FEWEST_PAIRS = 7
CONVEX_RULES = {"text": "FedQV (B = 300)", "released": "FedQV (as released, B = 300)"}

Source = Callable[..., Runs]


class Check(NamedTuple):
    statement: str
    values: list[float]
    """One for each measured case."""
    passes: Callable[[float], bool]
    form: str = "{:+z.1f}"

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
    """Under one protocol."""

    @property
    def verdict(self) -> str:
        verdicts = {check.verdict for check in self.checks} - {NOT_RUN}
        return verdicts.pop() if len(verdicts) == 1 else PARTLY if verdicts else NOT_RUN

    @property
    def caveat(self) -> str:
        made = sum(bool(check.values) for check in self.checks)
        return f" ({made} of {len(self.checks)} checks run)" if 0 < made < len(self.checks) else ""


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


def adaptive_budget_p(runs: Runs) -> list[float]:
    """One-sided Wilcoxon signed-rank test, paired by data set, attack and seed."""
    gains = []
    for case in runs.split("data", "attack").values():
        adaptive, plain = (case.where(method=method).by_seed("acc") for method in ("Reputation + FedQV", "FedQV"))
        gains += [adaptive[seed] - plain[seed] for seed in adaptive.keys() & plain.keys()]
    if len(gains) < FEWEST_PAIRS:
        return []
    return [float(wilcoxon(gains, alternative="greater").pvalue) if any(gains) else 1.0]


def _behind_the_best(runs: Runs, metric: str, best: Callable[..., float]) -> list[float]:
    cells = runs.on_shared_seeds().split("budget", "theta")
    if not cells or not all(cell.measured for cell in cells.values()):
        return []
    # At θ = 0.5 nothing is learnt, so no backdoor either.
    means = {place: cell.mean(metric, 10) for place, cell in cells.items() if place[1] < 0.5}
    return [abs(means[30, 0.2] - best(means.values()))]


def _gain_from_lying(runs: Runs) -> list[float]:
    gains = []
    for case in runs.split("data").values():
        false, true = (case.where(attack=a).by_seed("attacker_weight", 100) for a in ("False scores", "True scores"))
        if (difference := paired_difference(false, true)).pairs:
            gains.append(100 * difference.mean)
    return gains


def _means(groups: Iterable[list[float]]) -> list[float]:
    return [float(np.mean(group)) for group in groups if group]


def _convergence(runs_of: Source, protocol: str) -> Claim:
    gains = _gains(runs_of("figure2a_convergence"), "FedQV", "FedAvg", 10)
    slope = [convergence_slope(CONVEX_RULES[protocol])] if protocol in CONVEX_RULES else []
    checks = [
        Check("Accuracy at most 1 point below FedAvg's (last 10 rounds)", gains, lambda gain: gain >= -1),
        Check("Convex problem: the optimality gap's exponent is −0.8 or lower", slope, lambda s: s <= -0.8, "{:+z.2f}"),
    ]
    return Claim("Without attack FedQV converges as fast as FedAvg, at O(1/T) on a strongly convex problem", checks)


def _robustness(runs_of: Source) -> Claim:
    table = Runs([entry for entry in runs_of(*TABLE_1).entries if entry[0]["attack"] != "QVAdaptive"])
    fang = Runs(table.where(attack="KrumAttack").entries + table.where(attack="TrimAttack").entries)
    # A mean over some of the attacks would depend on which were run first.
    columns = (_gains(runs, "FedQV", "FedAvg") for runs in table.split("data").values())
    by_data = _means(gains for gains in columns if len(gains) == len(table.values("attack")))
    checks = [
        Check("Accuracy at most 2 points below FedAvg's", _gains(table, "FedQV", "FedAvg"), lambda gain: gain >= -2),
        Check("Above FedAvg's in the mean over attacks, on each data set", by_data, lambda gain: gain > 0),
        Check(
            "At least 4× FedAvg's under Krum and Trim",
            _ratios(fang, "FedQV", "FedAvg"),
            lambda ratio: ratio >= 4,
            TIMES,
        ),
    ]
    return Claim("FedQV beats FedAvg under every attack but QV-Adaptive, by 4× under Krum and Trim", checks)


def _adaptive_budgets(runs_of: Source) -> Claim:
    runs = runs_of("figure2c_adaptive_budget")
    ratios = _ratios(runs, "Reputation + FedQV", "FedQV")
    checks = [
        Check("Accuracy at least 1.26× FedQV's", ratios, lambda ratio: ratio >= 1.26, TIMES),
        Check("Wilcoxon's p below 0.01", adaptive_budget_p(runs), lambda p: p < 0.01, "{:.2g}"),
    ]
    return Claim("Adaptive budgets add 26% under Gaussian and Scaling with 50% attackers", checks)


def _with_defences(runs_of: Source) -> Claim:
    krum = (runs_of("table5_multi_krum"), "Multi-Krum + FedQV", "Multi-Krum")
    defences = ("Multi-Krum", "Trimmed-Mean", "Reputation")
    gains = [_gains(runs_of("table2_defences"), f"{name} + FedQV", name) for name in defences]
    checks = [
        Check("Accuracy at least 1.28× Multi-Krum's", _ratios(*krum), lambda ratio: ratio >= 1.28, TIMES),
        Check(
            "ASR without trigger at most 0.3× Multi-Krum's",
            _ratios(*krum, "asr_untriggered"),
            lambda r: r <= 0.3,
            TIMES,
        ),
        Check("Table 2: at most 2 points below the defence alone", [*chain(*gains)], lambda gain: gain >= -2),
        Check("Table 2: above it in the mean, for each defence", _means(gains), lambda gain: gain > 0),
    ]
    return Claim("FedQV improves Multi-Krum by 28% in accuracy and 70% in ASR, and improves every defence", checks)


def _majority_and_defaults(runs_of: Source) -> Claim:
    shares = [100 * curve["attacker_weight"].mean() for curve in runs_of("figure4_weights").curves]
    grid = runs_of("figure5_hyperparameters")
    checks = [
        Check("The attackers' share of the weight is 0", shares, lambda share: share == 0, "{:.0f}%"),
        Check("Within 1 point of the best accuracy", _behind_the_best(grid, "acc", max), lambda d: d <= 1, "{:.1f}"),
        Check(
            "Within 5 points of the lowest ASR without trigger",
            _behind_the_best(grid, "asr_untriggered", min),
            lambda d: d <= 5,
            "{:.1f}",
        ),
    ]
    return Claim("Seven attackers among ten get no weight, and B = 30 with θ = 0.2 is best", checks)


def _truthfulness(runs_of: Source, protocol: str) -> Claim:
    alone = [100 * share for share in studies()["lying_pays"].get(protocol, {}).values()]
    together = _gain_from_lying(runs_of("claim6_false_scores"))
    checks = [
        Check(
            "One party: rounds in which a false score raises its utility", alone, lambda share: share == 0, "{:.0f}%"
        ),
        Check("Colluders: weight gained by false scores, in points", together, lambda gain: gain <= 0),
    ]
    return Claim("Reporting the true score is a dominant strategy (tested for one party, and for colluders)", checks)


def claims(protocol: str, runs_of: Source | None = None) -> list[Claim]:
    """The seven claims under one protocol. `runs_of` may put other figures in place of the committed results."""
    runs_of = runs_of or partial(experiment, protocol=protocol)
    errors = [studies()["encryption_error"][protocol]] if protocol in studies()["encryption_error"] else []
    return [
        _convergence(runs_of, protocol),
        _robustness(runs_of),
        _adaptive_budgets(runs_of),
        _with_defences(runs_of),
        _majority_and_defaults(runs_of),
        _truthfulness(runs_of, protocol),
        Claim(
            "The rule works on encrypted models",
            [Check("Within 1e-5 of the unencrypted update", errors, lambda e: e <= 1e-5, "{:.0e}")],
        ),
    ]


def overview(judged: Sequence[Sequence[Claim]]) -> Table:
    """`judged` holds each claim under every protocol."""
    lines = [
        [str(number), sides[0].statement, *(claim.verdict + claim.caveat for claim in sides)]
        for number, sides in enumerate(judged, 1)
    ]
    return Table(["", "The paper's claim", *PROTOCOL_NAMES.values()], lines, name_columns=2 + len(PROTOCOL_NAMES))


def checks_table(sides: Sequence[Claim]) -> Table:
    """One claim's checks under each protocol that has run any: how many cases pass, and the range that was measured."""
    run = {name: claim for name, claim in zip(PROTOCOL_NAMES.values(), sides, strict=True) if claim.verdict != NOT_RUN}
    lines = [
        [checks[0].statement, *(f"{c.passed} of {len(c.values)} ({c.span})" if c.values else NOT_RUN for c in checks)]
        for checks in zip(*(claim.checks for claim in run.values()), strict=True)
    ]
    return Table(["Cases that pass (range)", *run], lines)
