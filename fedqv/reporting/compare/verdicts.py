"""The fixed rules by which a measured figure agrees with a published one."""

import math

from fedqv.reporting.compare.statistics import Summary

SLACK, STANDARD_ERRORS, WIDE = 2.0, 2, 10.0

AGREES, INCONCLUSIVE, ONE_SEED, HIGHER, LOWER = "agrees", "inconclusive", "differs in one seed", "higher", "lower"
NO_VERDICT, NOT_RUN = "no verdict", "not run"
VERDICTS = (AGREES, INCONCLUSIVE, ONE_SEED, HIGHER, LOWER, NO_VERDICT, NOT_RUN)
DIFFERING = (ONE_SEED, HIGHER, LOWER)


def verdict(published: float, published_error: float | None, ours: Summary) -> str:
    """Agreement is a gap of at most 2 points plus two standard errors of the difference, if that is at most 10.

    >>> verdict(90, 0.3, Summary(87.1, 0.4, seeds=3)), verdict(90, 0.3, Summary(86.9, 0.4, seeds=3))
    ('agrees', 'lower')
    """
    if not ours.seeds:
        return NOT_RUN
    gap, tolerance = ours.mean - published, _margin(published_error, ours.standard_error)
    if abs(gap) <= tolerance:
        return AGREES if tolerance <= WIDE else INCONCLUSIVE
    return ONE_SEED if ours.seeds == 1 else HIGHER if gap > 0 else LOWER


def is_vague(published_error: float | None) -> bool:
    """Whether the published error alone is so wide that no measurement could agree."""
    return _margin(published_error) > WIDE


def _margin(*errors: float | None) -> float:
    return SLACK + STANDARD_ERRORS * math.hypot(*(error for error in errors if error and not math.isnan(error)))
