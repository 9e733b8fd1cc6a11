"""One file for the model and the aggregator's memory, so that the two are never of different rounds."""

import io
import zipfile
from pathlib import Path
from typing import Any

import torch

from fedqv._internal.files import replacing
from fedqv.core.errors import PluginError, StoreError

FORMAT_VERSION = 1


def save_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Write the strategy's state, whole or not at all."""
    packed = io.BytesIO()
    torch.save({"flower_format_version": FORMAT_VERSION, **content}, packed)
    packed.seek(0)
    if foreign := torch.serialization.get_unsafe_globals_in_checkpoint(packed):
        raise PluginError(
            f"{content['aggregator']}.state_dict holds {', '.join(sorted(foreign))}; "
            "keep only tensors, numbers, text, lists and dicts there, so that checkpoints load safely"
        )
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreError(f"cannot make the folder of {path}: {error.strerror or error}; give another path") from error
    with replacing(path) as draft:
        draft.write_bytes(packed.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The strategy's state, read without running any code."""
    try:
        # torch does not look at the checksums of its zip container.
        with zipfile.ZipFile(path) as archive:
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror or error}; give the path of a file") from error
    except Exception as error:  # Damage shows as anything from EOFError to UnicodeDecodeError.
        raise StoreError(f"{path} is truncated or damaged; restore it, or remove it to start afresh") from error
    if not isinstance(content, dict) or content.get("flower_format_version") != FORMAT_VERSION:
        raise StoreError(f"{path} is not a Flower checkpoint of format {FORMAT_VERSION}; give another path")
    return content
