"""`pretrain_rounds`: one clean run gives all cells that differ only in attack and defence their initial model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from fedqv.aggregators import FedAvg
from fedqv.attacks import NoAttack
from fedqv.config.parts import Part
from fedqv.config.settings import Settings
from fedqv.experiments.grid import Cell
from fedqv.experiments.plan import Plan, make_plans, recipe
from fedqv.experiments.store import PRETRAINED
from fedqv.federation.adversary import Adversary
from fedqv.federation.warm_start import read_weights

Failures = dict[Path, str]

_SHARED = ("seed", "per_round", "data", "model", "local", "engine", "accelerator", "workers", "init_from")


def pretrained(plans: Sequence[Plan], execute: Callable[[list[Plan]], Failures]) -> tuple[list[Plan], Failures]:
    """The plans with their initial weights, and the reasons of those whose clean run failed."""
    clean: dict[str, Plan] = {}
    sources: dict[Path, Plan] = {}
    for plan in (plan for plan in plans if plan.settings.pretrain_rounds):
        settings = _clean_settings(plan.settings)
        if (key := repr([settings, recipe(settings)])) not in clean:
            [clean[key]] = make_plans([Cell(settings, {}, {})], remote_gpu=plan.choice.accelerator == "cuda")
        sources[plan.folder] = clean[key]
    distinct = {source.folder: source for source in clean.values()}
    broken = execute(list(distinct.values())) if distinct else {}
    weights = {folder: read_weights(str(folder)) for folder in distinct if folder not in broken}
    failures = {
        folder: f"its pretraining, {source.folder}, failed: {broken[source.folder]}"
        for folder, source in sources.items()
        if source.folder in broken
    }
    ready = [plan for plan in plans if plan.folder not in failures]
    return [
        replace(p, weights=weights[sources[p.folder].folder]) if p.folder in sources else p for p in ready
    ], failures


def _clean_settings(settings: Settings) -> Settings:
    # Samples that an attack withholds must be unknown to the clean model too.
    withholds = Adversary(settings.attack.build(), (), settings.attack_window).withholds
    return Settings(
        **{name: getattr(settings, name) for name in _SHARED},
        rounds=settings.pretrain_rounds,
        aggregator=Part(FedAvg),
        attack=settings.attack if withholds else Part(NoAttack),
        malicious=0 if withholds else Settings.malicious,
        wandb=replace(settings.wandb, mode="disabled"),
        out=str(Path(settings.out) / PRETRAINED),
    )
