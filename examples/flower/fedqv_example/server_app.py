"""The server: run the rounds with one of fedqv's aggregators."""

import pandas as pd
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

from fedqv.aggregators import AGGREGATORS
from fedqv.core.errors import require, suggest
from fedqv.integrations.flower import AggregatorStrategy
from fedqv_example import task

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    config = context.run_config
    name = config["aggregator"]
    require(name in AGGREGATORS, f"the aggregator {name!r} is unknown; {suggest(name, AGGREGATORS)}")
    model = task.build_model(config["seed"])

    def evaluate(round: int, arrays: ArrayRecord) -> MetricRecord:
        model.load_state_dict(arrays.to_torch_state_dict())
        return MetricRecord({"acc": task.accuracy(model)})

    strategy = AggregatorStrategy(AGGREGATORS[name](), model, seed=config["seed"])
    strategy.start(
        grid,
        ArrayRecord(model.state_dict()),
        num_rounds=config["rounds"],
        timeout=config["timeout"],
        evaluate_fn=evaluate,
        checkpoint=config["checkpoint"],
    )
    print(pd.DataFrame(strategy.votes).to_string(index=False))
