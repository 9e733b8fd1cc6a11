"""Reading YAML, within limits and with errors that name the place."""

from pathlib import Path
from typing import Any

import yaml

from fedqv._internal.text import encoding_of
from fedqv.config.values.words import Quoted
from fedqv.core.errors import ConfigError, require

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_VALUES = 50_000
MERGE_TAG = "tag:yaml.org,2002:merge"
NULL_TAG = "tag:yaml.org,2002:null"


class _Loader(yaml.SafeLoader):
    """Refuses deep nesting, aliases that multiply, and a key given twice, of which YAML would keep the last.

    Every word but null stays text, for its setting's type to read.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag in (NULL_TAG, MERGE_TAG)]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.depth = 0
        self.values = 0
        self.extents: dict[int, tuple[int, int]] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias = self.check_event(yaml.AliasEvent)
        before = self.values
        self.depth += 1
        self._limit(self.depth)
        node: Any = super().compose_node(parent, index)
        if is_alias:
            # An alias inside its own anchor has no extent yet, and nests without end.
            values, height = self.extents.get(id(node), (0, MAX_DEPTH))
            self.values += values
            self._limit(self.depth + height)
        else:
            self.values += 1
            height = max((self.extents[id(child)][1] + 1 for child in _children(node)), default=0)
            self.extents[id(node)] = (self.values - before, height)
            _refuse_repeated_keys(node)
        self.depth -= 1
        return node

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return Quoted(text) if node.style else text

    def _limit(self, depth: int) -> None:
        require(depth <= MAX_DEPTH, f"it is nested more than {MAX_DEPTH} levels deep, the limit")
        require(self.values <= MAX_VALUES, f"it holds more than {MAX_VALUES:,} values, the limit")


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value if isinstance(node, yaml.SequenceNode) else []


def _refuse_repeated_keys(node: yaml.Node) -> None:
    seen = set()
    for key, _ in node.value if isinstance(node, yaml.MappingNode) else ():
        if isinstance(key, yaml.ScalarNode) and key.tag != MERGE_TAG:
            require(key.value not in seen, f"line {key.start_mark.line + 1}: '{key.value}' is given twice; keep one")
            seen.add(key.value)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Parse YAML, from text or from a file's bytes."""
    try:
        if isinstance(text, bytes):
            text = text.decode(encoding_of(text) or "utf-8")
        # Text pasted from a web page has no-break spaces, which YAML would take for letters.
        return yaml.load(text.replace("\N{NO-BREAK SPACE}", " "), _Loader)
    except yaml.MarkedYAMLError as error:
        place = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise ConfigError(f"{source}: {place}not valid YAML ({error.problem}){hint}") from None
    except (yaml.YAMLError, UnicodeError):
        raise ConfigError(f"{source}: not text; save it as UTF-8") from None
    except ValueError as error:
        raise ConfigError(f"{source}: {error}") from None


def read_config(path: Path) -> dict[str, Any]:
    """The settings in a YAML file."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"cannot read the config {path}: {error.strerror}; check the path") from None
    require(len(text) <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 1024} KiB, the limit for a config")
    content = parse_yaml(text, str(path))
    require(content is not None, f"{path} is empty; put settings in it, or leave it out for the defaults")
    require(isinstance(content, dict), f"{path} must hold settings, one on a line, such as `rounds: 100`")
    return content
