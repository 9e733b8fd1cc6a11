"""Real federations on Flower: a strategy for the ServerApp, and a reply for the ClientApp.

Flower starts a ClientApp process for every message, so nothing here imports Lightning.
"""

from importlib.util import find_spec

if find_spec("flwr") is None:
    raise ModuleNotFoundError("fedqv.integrations.flower needs Flower; run pip install 'fedqv[flower]'", name="flwr")

from fedqv.integrations.flower.client import train_reply
from fedqv.integrations.flower.strategy import AggregatorStrategy

__all__ = ["AggregatorStrategy", "train_reply"]
