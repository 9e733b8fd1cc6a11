"""Targeted attacks: the model should give one class to any image that bears a trigger."""

from fedqv.attacks.backdoors.stamped import DBA, Backdoor, Neurotoxin, Scaling

__all__ = ["DBA", "Backdoor", "Neurotoxin", "Scaling"]
