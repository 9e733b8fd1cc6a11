"""What the checkpoints of earlier releases do not record."""

from collections.abc import Mapping
from typing import Any

from fedqv._internal.plugins.fingerprint import is_built_in
from fedqv.attacks import Scaling
from fedqv.attacks.released import ReleasedScaling
from fedqv.config.parts import Part
from fedqv.experiments.store.older.plugin_state import unsaved_state
from fedqv.federation.callbacks.plugin_state import PluginState


def missing_state(state: PluginState, checkpoint: Mapping[str, Any]) -> list[str]:
    """`PluginState.missing_from`, also for a checkpoint that holds nothing of a plug-in but its `state_dict`."""
    if state.state_key in checkpoint["callbacks"]:
        return state.missing_from(checkpoint)
    return unsaved_state(state.plugins.values(), state.variables.values())


def may_have_read_last_round(attack: Part) -> bool:
    """For a checkpoint that does not say so. Of the attacks of those releases, only the scaling ones did."""
    return any(not is_built_in(part.cls) or part.cls in (Scaling, ReleasedScaling) for part in attack.parts)
