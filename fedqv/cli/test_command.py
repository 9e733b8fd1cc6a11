"""fedqv-cli test"""

import json
import math
from collections.abc import Sequence
from pathlib import Path

from fedqv.cli.parsing import command_parser, parse
from fedqv.experiments.retest import evaluate_saved


def run(arguments: Sequence[str]) -> None:
    """Evaluate a run's saved model, and print the figures as JSON."""
    parser = command_parser("test", "Evaluate a run's saved model on its test set, and print the figures as JSON.")
    parser.add_argument("run_dir", help="A run's folder.")
    parser.add_argument("--data.root", help="Where the data sets are on this machine.")
    parser.add_argument(
        "--trust", action="store_true", help="Also run code from inside the folder, and model factories."
    )
    options = parse(parser, arguments)
    measures = evaluate_saved(Path(options.run_dir), options.data.root, options.trust)
    print(json.dumps({name: value if math.isfinite(value) else None for name, value in measures.items()}, indent=2))
