"""Whether a model's step is known to be the same for every batch, so that an engine may record and replay it."""

from fedqv.local.engines.replay.obstacles import obstacle_to_replay

__all__ = ["obstacle_to_replay"]
