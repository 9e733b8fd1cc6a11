"""fedqv-cli list"""

import inspect
from collections.abc import Mapping, Sequence

from fedqv.aggregators import AGGREGATORS
from fedqv.attacks import ATTACKS
from fedqv.cli.parsing import command_parser, parse
from fedqv.config.parts import Part
from fedqv.data import DATASETS
from fedqv.models import MODELS


def run(arguments: Sequence[str]) -> None:
    """Print a line for each data set, model, aggregator and attack."""
    parser = command_parser("list", "List the data sets, models, aggregators and attacks.")
    parser.add_argument("--arguments", action="store_true", help="Show each class's arguments and their defaults.")
    with_arguments = parse(parser, arguments).arguments
    groups = {
        "Data sets (--data.name)": DATASETS,
        "Models (--model)": _summaries(MODELS, with_arguments),
        "Aggregators (--aggregator)": _summaries(AGGREGATORS, with_arguments),
        "Attacks (--attack)": _summaries(ATTACKS, with_arguments),
    }
    blocks = [
        "\n".join([heading, *(f"  {name:<21}{line}" for name, line in lines.items())])
        for heading, lines in groups.items()
    ]
    print("\n\n".join(blocks))


def _summaries(classes: Mapping[str, type], with_arguments: bool) -> dict[str, str]:
    if with_arguments:
        defaults = {name: Part(cls).to_config()["init_args"] for name, cls in classes.items()}
        return {name: ", ".join(f"{key}={value}" for key, value in each.items()) for name, each in defaults.items()}
    return {name: (inspect.getdoc(cls) or "").partition("\n")[0] for name, cls in classes.items()}
