"""The old path, until `fedqv.experiments` imports the new one."""

from fedqv.config.values.words import same_value  # noqa: F401
