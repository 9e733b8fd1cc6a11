"""The engines that run local training: lightning, which is the reference, and three fast ones."""
