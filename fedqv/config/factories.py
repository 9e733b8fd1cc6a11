"""The old path, until `fedqv.experiments` imports the new one."""

from fedqv.config.parts import Factory  # noqa: F401
