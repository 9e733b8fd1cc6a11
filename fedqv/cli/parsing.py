"""The parser that every command starts from."""

from collections.abc import Sequence
from typing import Any

from jsonargparse import ArgumentError, ArgumentParser

from fedqv.core.errors import ConfigError


def command_parser(command: str, description: str, **more: Any) -> ArgumentParser:
    """The parser of one command's own options."""
    return ArgumentParser(
        prog=f"fedqv-cli {command}",
        description=description,
        allow_abbrev=False,
        exit_on_error=False,
        print_config=None,  # `fit` has its own, which knows about grids.
        **more,
    )


def parse(parser: ArgumentParser, arguments: Sequence[str]) -> Any:
    """The options, or a ConfigError for a bad one."""
    try:
        return parser.parse_args(list(arguments))
    except ArgumentError as error:
        raise ConfigError(f"{' '.join(str(error).split())}; see `{parser.prog} --help`") from None


def add_run_folder(parser: ArgumentParser) -> None:
    """The arguments of a command that restores a run's model."""
    parser.add_argument("run_dir", help="A run's folder.")
    parser.add_argument("--data.root", help="Where the data sets are on this machine.")
    parser.add_argument("--trust", action="store_true", help="Run code from inside the folder, and model factories.")
