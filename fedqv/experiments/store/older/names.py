"""The names that earlier releases gave to the same run."""

from dataclasses import replace
from itertools import product

from fedqv._internal.plugins.fingerprint import FINGERPRINT
from fedqv.experiments.plan.naming import run_name, stem_of
from fedqv.experiments.plan.plan import Plan
from fedqv.experiments.plan.recipe import all_parts, code_digests, recipe
from fedqv.experiments.store.filenames import CONFIG
from fedqv.experiments.store.older.fingerprint import FORMER_FINGERPRINT
from fedqv.local.engines.choice import EngineChoice


def as_begun(plan: Plan) -> Plan:
    """The plan with its former digests. A run that an earlier release began keeps its folder and its engine."""
    settings, plan = plan.settings, replace(plan, former_digests=_former_digests(plan))
    choices, recipes = [plan.choice], [recipe(settings) | plan.additions]
    if settings.engine == "auto" and plan.choice.engine in ("traced", "graphed"):
        choices.append(EngineChoice("lightning", plan.choice.accelerator, "the run began on it"))
    if plan.former_digests and not plan.additions:
        recipes.append(recipe(settings, FORMER_FINGERPRINT))
    candidates = (
        replace(plan, choice=choice, name=run_name(stem_of(plan.name), ingredients, choice, plan.data_checksum))
        for choice, ingredients in product(choices, recipes)
    )
    return next((each for each in candidates if (each.folder / CONFIG).exists()), plan)


def _former_digests(plan: Plan) -> dict[str, str]:
    former = code_digests(plan.settings, FORMER_FINGERPRINT)
    prototypes = [part.prototype for part in all_parts(plan.settings) if part.prototype is not None]
    renamed = {was: plan.code[key] for key, was in former.items() if was != plan.code[key]}
    return renamed | {FORMER_FINGERPRINT.state(each): FINGERPRINT.state(each) for each in prototypes}
