"""fedqv-cli export"""

import json
from collections.abc import Sequence
from pathlib import Path

import torch

from fedqv._internal.files import replacing, write_text
from fedqv.cli.parsing import add_run_folder, command_parser, parse
from fedqv.core.errors import require
from fedqv.experiments.store.filenames import CONFIG
from fedqv.experiments.store.load import FLAG, saved_model


def run(arguments: Sequence[str]) -> None:
    """Write a run's global model as a state dict, and beside it what its inputs must be."""
    parser = command_parser("export", "Write a run's model as a plain state dict, and its normalisation as FILE.json.")
    add_run_folder(parser)
    parser.add_argument("file", help="The file to write, such as model.pt.")
    options = parse(parser, arguments)
    file = Path(options.file).expanduser()
    require(not file.is_dir(), f"{file} is a folder; give a file's name, such as {file / 'model.pt'}")
    is_part_of_a_run = file.exists() and file.with_name(CONFIG).exists() and file.suffix not in (".pt", ".pth")
    require(not is_part_of_a_run, f"{file} belongs to a run; choose another name")
    model, inputs = saved_model(Path(options.run_dir), options.data.root, options.trust, FLAG)
    with replacing(file) as draft, draft.open("wb") as stream:
        # In evaluation mode, adapters may be merged into their weights, and whoever loads them would merge them again.
        torch.save(model.train().state_dict(), stream)
    write_text(beside := file.with_name(f"{file.name}.json"), json.dumps(inputs, ensure_ascii=False) + "\n")
    print(f"Wrote {file}\nWrote {beside}")
