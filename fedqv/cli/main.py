"""Picks the command, and turns errors and signals into one line and an exit status. Nothing here imports torch."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from fedqv import __version__
from fedqv._internal.startup import quick_import
from fedqv.cli.texts import is_fixed_text, print_kept
from fedqv.core.errors import ConfigError, FedQVError, suggest

COMMANDS = {
    "fit": "train one run or a grid:  fit --config FILE [--SETTING VALUE ...]",
    "report": "write DIR/report.html, and tables as Markdown, CSV and LaTeX:  report DIR",
    "leaderboard": "print the board, or rank your rule on it:  leaderboard [--aggregator mine.Rule]",
    "dashboard": "save a W&B workspace for a config's runs:  dashboard --config FILE",
    "export": "write a run's model as a plain state dict:  export RUN_DIR FILE",
    "test": "evaluate a run's saved model:  test RUN_DIR",
    "list": "list the data sets, models, aggregators and attacks",
}


class Interrupted(BaseException):
    """Ctrl-C or SIGTERM. Lightning would turn a KeyboardInterrupt into status 1."""


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if arguments is None:
        arguments = sys.argv[1:]
        atexit.register(gc.freeze)  # Or Python would search all of torch for cycles before it exits.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):  # A Windows code page lacks μ, and many a label's letters.
            stream.reconfigure(errors="backslashreplace")
    command, *rest = arguments or ["--help"]
    if command in ("-h", "--help"):
        print(_help())
        return 0
    if command == "--version":
        print(f"fedqv {__version__}")
        return 0
    try:
        if command not in COMMANDS:
            raise ConfigError(f"unknown command '{command}'; {suggest(command, COMMANDS)}")
        with _interruptible(), warnings.catch_warnings():
            warnings.showwarning = _show_warning
            if is_fixed_text(command, rest):
                print_kept(arguments, partial(_run, command, rest))
            else:
                _run(command, rest)
            sys.stdout.flush()
    except FedQVError as error:
        if os.environ.get("FEDQV_DEBUG"):
            raise
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2 if isinstance(error, ConfigError) else 1
    except Interrupted as interruption:
        print("interrupted; the same command carries on from here", file=sys.stderr)
        return 128 + interruption.args[0]
    except BrokenPipeError:  # As in `--dry_run | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return 0


def _run(command: str, arguments: Sequence[str]) -> None:
    load = import_module if command in ("report", "leaderboard") else quick_import  # These may need no torch.
    load(f"fedqv.cli.{command}_command").run(arguments)


def _help() -> str:
    commands = "\n".join(f"  {name:<13}{summary}" for name, summary in COMMANDS.items())
    return (
        "usage: fedqv-cli [--version] COMMAND ...\n\nFederated learning under poisoning.\n\n"
        f"commands:\n{commands}\n\n`fedqv-cli COMMAND --help` lists a command's options."
    )


@contextmanager
def _interruptible() -> Iterator[None]:
    def interrupt(number: int, frame: Any) -> None:
        raise Interrupted(number)

    earlier = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _show_warning(message: Any, *where: Any, **more: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)
