"""GuardedFedQV without one of its steps, after a warm start, and on CIFAR-10."""

from fedqv.reporting.render.tables import Table
from paper_figures.scripts.measured import MOST_ASR, NOT_RUN, Runs, experiment


def ablation() -> Table:
    runs = experiment("guarded_ablation")
    cases = runs.values("case")
    lines = [
        [rule, *(figures(row.where(case=case)) for case in cases)] for (rule,), row in runs.split("method").items()
    ]
    return Table(["Rule", *cases], lines)


def warm() -> Table:
    runs = experiment("guarded_warm")
    data_sets, cases = runs.values("data"), [case for case in runs.values("case") if not case.endswith("unpoisoned")]
    lines = [[case, *(beside_unpoisoned(runs.where(data=data), case) for data in data_sets)] for case in cases]
    return Table(["Attack", *data_sets], lines, notes=[f"Seeds per cell: {runs.seeds}."])


def cifar10() -> Table:
    """The last round alone would flatter a rule that lets the backdoor in and out."""
    lines = [
        [case, figures(runs), figures(runs, last=1), highest_asr(runs), shut_out(runs, False), shut_out(runs, True)]
        for (case,), runs in experiment("guarded_cifar10").split("case").items()
    ]
    header = ["Rule", "Mean of the ten rounds", "Last round", "Highest ASR", "False positives", "True positives"]
    return Table(header, lines)


def shut_out(runs: Runs, malicious: bool) -> str:
    """How many reports of one side had no weight."""
    weights = [weight for run in runs.measured for weight in run.votes["weight"][run.votes["malicious"] == malicious]]
    return f"{weights.count(0)} of {len(weights)}" if runs.measured else NOT_RUN


def highest_asr(runs: Runs) -> str:
    if not runs.measured:
        return NOT_RUN
    return f"{max(curve['asr'].max() for curve in runs.curves):.1f}" if runs.has_trigger else "–"


def beside_unpoisoned(runs: Runs, case: str) -> str:
    """The ASR, and in brackets the unpoisoned one on the same seeds."""
    attacked, clean = runs.where(case=case), runs.where(case=f"{case}, unpoisoned")
    rates = attacked.by_seed("asr", 10)
    baselines = clean.by_seed("asr", 10) if clean.entries else attacked.by_seed("asr_unpoisoned", 10)
    if not (seeds := rates.keys() & baselines.keys()):
        return NOT_RUN
    rate, baseline = (sum(each[seed] for seed in seeds) / len(seeds) for each in (rates, baselines))
    misses = sum(rates[seed] - baselines[seed] > MOST_ASR for seed in seeds)
    return f"{rate:.1f} ({baseline:.1f})" + (f", missed in {misses} of {len(seeds)}" if misses else "")


def figures(runs: Runs, last: int = 10) -> str:
    if not runs.measured:
        return NOT_RUN
    if not runs.has_trigger:
        return runs.text("acc", last)
    planted, seeds = runs.planted(last), len(runs.measured)
    mixed = f" ({planted} of {seeds})" if 0 < planted < seeds else ""
    return f"{runs.text('acc', last)}, ASR {runs.mean('asr', last):.1f}{mixed}"
