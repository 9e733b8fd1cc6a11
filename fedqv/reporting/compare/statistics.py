"""Figures over seeds. A NaN is a seed without a value, and is left out."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from scipy.special import stdtrit  # scipy.stats.t.ppf without the import of all scipy.stats.


class Summary(NamedTuple):
    """A mean over seeds, with its standard error."""

    mean: float
    standard_error: float
    seeds: int

    def text(self, digits: int = 2) -> str:
        """One seed has no standard error, and no seed no mean.

        >>> summarize([90, 92, 94]).text(), summarize([90]).text(), summarize([]).text()
        ('92.00 ± 1.15', '90.00', '–')
        """
        if not self.seeds:
            return "–"
        spread = f" ± {_number(self.standard_error, digits)}" if math.isfinite(self.standard_error) else ""
        return _number(self.mean, digits) + spread


class Difference(NamedTuple):
    """A mean difference over paired seeds, with its confidence interval."""

    mean: float
    low: float
    high: float
    pairs: int

    @property
    def excludes_zero(self) -> bool:
        return self.low > 0 or self.high < 0

    def text(self, digits: int = 2) -> str:
        """The mean, and the interval if there are two pairs or more.

        >>> paired_difference({0: 91, 1: 94, 2: 97}, {0: 90, 1: 92, 2: 94}).text()
        '+2.00 [−0.48, +4.48]'
        """
        if not self.pairs:
            return "–"
        mean, low, high = (_number(value, digits, "+") for value in (self.mean, self.low, self.high))
        return f"{mean} [{low}, {high}]" if math.isfinite(self.low) else mean


def summarize(values: Iterable[float]) -> Summary:
    """The mean, and the sample standard deviation over the root of the count."""
    known = [float(value) for value in values if not math.isnan(value)]
    count = len(known)
    mean = sum(known) / count if count else math.nan
    if count < 2:
        return Summary(mean, math.nan, count)
    spread = math.hypot(*(value - mean for value in known))  # Squaring a diverged loss would overflow.
    return Summary(mean, spread / math.sqrt(count * (count - 1)), count)


def paired_difference(values: Mapping[Any, float], baseline: Mapping[Any, float], level: float = 0.95) -> Difference:
    """Values minus baseline over the seeds that both have, with Student's t interval. Each is keyed by seed."""
    ours, theirs = dict(values), dict(baseline)  # A pandas Series will do too.
    mean, standard_error, pairs = summarize(value - theirs[seed] for seed, value in ours.items() if seed in theirs)
    margin = float(stdtrit(pairs - 1, (1 + level) / 2)) * standard_error if pairs > 1 else math.nan
    return Difference(mean, mean - margin, mean + margin, pairs)


def _number(value: float, digits: int, sign: str = "") -> str:
    if abs(value) >= 1e7:
        return f"{value:{sign}.{digits}e}".replace("-", "−")
    return f"{value:{sign}z.{digits}f}".replace("-", "−")
