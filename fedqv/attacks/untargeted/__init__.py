"""Untargeted attacks: the model should get worse."""

from fedqv.attacks.untargeted.simple import Gaussian, LabelFlip, SignFlip

__all__ = ["Gaussian", "LabelFlip", "SignFlip"]
