"""fedqv-cli list"""

import inspect
from collections.abc import Mapping, Sequence

from fedqv import aggregators, attacks
from fedqv.cli.parsing import command_parser, parse
from fedqv.config.needs import needs
from fedqv.config.parts import Part
from fedqv.data import DATASETS
from fedqv.models import MODELS


def run(arguments: Sequence[str]) -> None:
    """Print a line for each data set, model, aggregator and attack, the last two by family."""
    parser = command_parser("list", "List the data sets, models, aggregators and attacks.")
    parser.add_argument("--arguments", action="store_true", help="Show each class's arguments and their defaults.")
    describe = _arguments if parse(parser, arguments).arguments else _summary
    groups: dict[str, Mapping[str, str]] = {
        "Data sets (--data.name)": DATASETS,
        "Models (--model)": {name: describe(cls) for name, cls in MODELS.items()},
    }
    for kind, package in ("Aggregators (--aggregator)", aggregators), ("Attacks (--attack)", attacks):
        for family, classes in package.FAMILIES.items():
            groups[f"{kind}: {family}"] = {cls.__name__: describe(cls) + _needs(cls) for cls in classes}
    blocks = [
        "\n".join([heading, *(f"  {name:<21}{line}" for name, line in lines.items())])
        for heading, lines in groups.items()
    ]
    print("\n\n".join(blocks))


def _summary(cls: type) -> str:
    return (inspect.getdoc(cls) or "").partition("\n")[0]


def _arguments(cls: type) -> str:
    return ", ".join(f"{key}={value}" for key, value in Part(cls).to_config()["init_args"].items())


def _needs(cls: type) -> str:
    return f" [needs {', '.join(found)}]" if (found := needs(cls)) else ""
