"""The same cells on the fast engine and on the reference engine."""

import math

from fedqv.reporting.compare.statistics import Summary, summarize
from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import NOT_RUN, experiment

MEASURES = {"acc": "Accuracy", "asr": "ASR, with trigger"}
LAST_ROUNDS = 10


def within_noise(first: Summary, second: Summary) -> str:
    """Whether the means are within two standard errors of their difference."""
    if min(first.seeds, second.seeds) < 2:
        return NOT_RUN
    return (
        "yes" if abs(first.mean - second.mean) <= 2 * math.hypot(first.standard_error, second.standard_error) else "no"
    )


def reference_engine() -> Table:
    reference, fast = experiment("reference_engine"), experiment("table1_mnist").where(attack="Backdoor")
    lines = []
    for method in reference.values("method"):
        for metric, name in MEASURES.items():
            ours, theirs = (runs.where(method=method).by_seed(metric, LAST_ROUNDS) for runs in (fast, reference))
            pair = summarize(ours.values()), summarize(theirs.values())
            gaps = [abs(ours[seed] - theirs[seed]) for seed in theirs]
            lines.append(
                [
                    method,
                    name,
                    *(each.text() for each in pair),
                    f"{max(gaps):.2f}" if gaps else "–",
                    within_noise(*pair),
                ]
            )
    hardware = [result.content["manifest"]["hardware"] for result in reference.measured]
    machines = " and ".join(dict.fromkeys(each.get("gpu", each["cpu"]) for each in hardware))
    seeds = f"Seeds of fused: {fast.seed_list}; lightning: {reference.seed_list}"
    note = f"Percent, mean of the last {LAST_ROUNDS} rounds. {seeds}"
    header = ["Rule", "Measure", "fused", "lightning", "Largest gap in one seed", "Within two standard errors"]
    return Table(header, lines, notes=[note + (f", on {machines}." if machines else ".")], name_columns=2)
