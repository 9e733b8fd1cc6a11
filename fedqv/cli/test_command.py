"""fedqv-cli test"""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from fedqv.cli.parsing import add_run_folder, command_parser, parse
from fedqv.experiments.store.load import evaluate_saved


def run(arguments: Sequence[str]) -> None:
    """Evaluate a run's saved model, and print the figures as JSON."""
    parser = command_parser("test", "Evaluate a run's saved model on its test set, and print the figures as JSON.")
    add_run_folder(parser)
    options = parse(parser, arguments)
    measures = evaluate_saved(Path(options.run_dir), options.data.root, options.trust)
    print(json.dumps({name: value if math.isfinite(value) else None for name, value in measures.items()}, indent=2))
