"""Between nested mappings, as in YAML, and dotted keys, as in flags."""

from collections.abc import Mapping
from typing import Any

from fedqv.core.errors import require


def dotted_keys(key: str, value: Any) -> dict[str, Any]:
    """Nested mappings as dotted keys. A part's class goes under the part's own key.

    >>> dotted_keys("aggregator", {"class_path": "FedQV", "init_args": {"theta": 0.1}})
    {'aggregator': 'FedQV', 'aggregator.theta': 0.1}
    """
    if not isinstance(value, Mapping):
        return {key: value}
    flat: dict[str, Any] = {}
    for name, item in value.items():
        words = [word for word in f"{key}.{name}".split(".") if word not in ("", "class_path", "init_args")]
        if item is None and name == "init_args":
            continue
        for inner, inner_value in dotted_keys(".".join(words), item).items():
            require(inner not in flat, f"'{inner}' is given twice; keep one")
            flat[inner] = inner_value
    return flat


def nested(key: str, below: list[str], flat: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `dotted_keys` for an argument that is a plain mapping."""
    mapping: dict[str, Any] = {}
    for dotted in below:
        *parents, last = dotted.removeprefix(f"{key}.").split(".")
        level = mapping
        for parent in parents:
            level = level.setdefault(parent, {})
        level[last] = flat[dotted]
    return mapping
