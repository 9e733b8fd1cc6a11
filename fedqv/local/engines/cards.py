"""Which GPUs work. Another process tries them, since a context cannot be closed and may keep workers off its card."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import torch


class Card(NamedTuple):
    """A visible GPU."""

    number: int
    free_bytes: int = 0
    exclusive: bool = False
    """Whether it admits one process at a time."""
    fault: str | None = None


def visible_cards() -> list[Card]:
    """Every visible GPU, the emptiest first."""
    cards = [try_card(card.number) if is_ours(card.number) else card for card in _tried_elsewhere()]
    return sorted(cards, key=lambda card: -card.free_bytes)


def is_ours(number: int) -> bool:
    """Whether this process has used the card already."""
    return torch.cuda.is_initialized() and torch.cuda.max_memory_reserved(number) > 0


def try_card(number: int) -> Card:
    """CUDA starts on a card that this torch has no kernels for, with a mere warning, so one kernel is launched."""
    try:
        torch.ones(1, device=f"cuda:{number}").add_(1).item()
        return Card(number, torch.cuda.mem_get_info(number)[0], _is_exclusive(number))
    except (RuntimeError, AssertionError) as error:
        return Card(number, fault=str(error).strip().partition("\n")[0])


@cache
def _tried_elsewhere() -> list[Card]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    trial = subprocess.run([sys.executable, "-P", "-m", __name__], env=environment, capture_output=True, text=True)
    if trial.returncode:
        return [Card(0, fault=f"trying it ended with status {trial.returncode}")]
    return [Card(*fields) for fields in json.loads(trial.stdout.splitlines()[-1])]


def _is_exclusive(number: int) -> bool:
    import pynvml

    with suppress(pynvml.NVMLError):  # It knows neither AMD's cards nor the slices of a divided one.
        pynvml.nvmlInit()
        handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(number).uuid}")
        return pynvml.nvmlDeviceGetComputeMode(handle) != pynvml.NVML_COMPUTEMODE_DEFAULT
    return False


if __name__ == "__main__":
    print(json.dumps([try_card(number) for number in range(max(1, torch.cuda.device_count()))]))
