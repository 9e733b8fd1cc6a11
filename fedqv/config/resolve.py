"""The old path, until `fedqv.experiments` imports the new one."""

from fedqv.config.values.keys import dotted_keys as flatten  # noqa: F401
