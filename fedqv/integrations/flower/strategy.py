"""The server's side."""

import math
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from flwr.app import ArrayRecord, ConfigRecord, Message, MessageType, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy
from torch import Tensor, nn

from fedqv._internal.plugins.blame import blame
from fedqv.core.errors import ConfigError, PluginError, StoreError, require
from fedqv.core.randomness import seeded_globals, stream, stream_key
from fedqv.core.reports import Outcome, Reports
from fedqv.core.samples import Samples
from fedqv.core.turnout import Turnout
from fedqv.integrations.flower.checkpoint import read_checkpoint, save_checkpoint
from fedqv.integrations.flower.exchange import connected_nodes, exchange, logger
from fedqv.integrations.flower.layout import Layout, Malformed, State
from fedqv.integrations.flower.replies import (
    ARRAYS,
    CONFIG,
    ROUND,
    SCORE,
    SIMILARITY,
    SIZE,
    Trained,
    mean_metrics,
    read_metrics,
    read_replies,
    read_trained,
)
from fedqv.models.copying import duplicate
from fedqv.models.flat import FlatModel, SentBuffers

if TYPE_CHECKING:
    from fedqv.aggregators.base import Aggregator
    from fedqv.aggregators.server import Server

_HISTORIES = ("train_metrics_clientapp", "evaluate_metrics_clientapp", "evaluate_metrics_serverapp")


class AggregatorStrategy(Strategy):
    """Runs a fedqv aggregator on a Flower federation. Nodes get the model, and never a budget or a vote.

    Args:
        aggregator: The rule, such as `FedQV()`. What it remembers of a party follows the node's id.
        model: The network. It only tells parameters from buffers; the weights come from `start`.
        per_round: How many of the connected nodes train in a round. By default, all.
        min_nodes: A round waits until this many nodes are connected.
        seed: For the choice of nodes, and for rules that draw at random.
        evaluate_on_nodes: Whether the round's nodes are also asked to evaluate the new model.
        server_train_fn: Takes the round and the global model, and returns the model trained on the server's own
            data. Rules such as FLTrust need it.
        server_data: The server's samples as `(x, y)`, ready for the model, for a rule that reads `reports.server.data`.

    Attributes:
        votes: A row for each node asked in each round: its claims, its weight, the rule's details and any problem.
    """

    def __init__(
        self,
        aggregator: "Aggregator",
        model: nn.Module,
        *,
        per_round: int | None = None,
        min_nodes: int = 3,
        seed: int = 0,
        evaluate_on_nodes: bool = False,
        server_train_fn: Callable[[int, ArrayRecord], ArrayRecord] | None = None,
        server_data: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        require(
            hasattr(aggregator, "needs_server_update") and not isinstance(aggregator, type),
            f"aggregator must be an instance of a fedqv Aggregator, such as FedQV(), not {aggregator!r}",
        )
        require(isinstance(model, nn.Module), f"model must be a torch.nn.Module, not a {type(model).__name__}")
        require(per_round is None or per_round >= 1, f"per_round must be at least 1, not {per_round}")
        require(min_nodes >= 1, f"min_nodes must be at least 1, not {min_nodes}")
        self._rule = type(aggregator).__name__
        require(
            server_train_fn is not None or not aggregator.needs_server_update,
            f"{self._rule} needs the server's own update; pass server_train_fn, which trains on the server's data",
        )
        if per_round is not None:
            aggregator.check(per_round)
        self.aggregator = aggregator
        self.per_round = per_round
        self.min_nodes = min_nodes
        self.seed = seed
        self.evaluate_on_nodes = evaluate_on_nodes
        self.server_train_fn = server_train_fn
        self.votes: list[dict[str, Any]] = []
        self._model, self._layout = model, Layout(model)
        self._server_data = None if server_data is None else Samples(*server_data)
        self._state: State = {}
        self._changed: ArrayRecord | None = None
        self._nodes: list[int] = []

    def start(
        self,
        grid: Grid,
        initial_arrays: ArrayRecord,
        num_rounds: int = 3,
        timeout: float = 3600,
        train_config: ConfigRecord | None = None,
        evaluate_config: ConfigRecord | None = None,
        evaluate_fn: Callable[[int, ArrayRecord], MetricRecord | None] | None = None,
        *,
        checkpoint: str | os.PathLike[str] | None = None,
    ) -> Result:
        """Flower's `Strategy.start`, which can also save and resume.

        Args:
            grid: The ServerApp's grid.
            initial_arrays: The first global model, as `ArrayRecord(model.state_dict())`.
            num_rounds: The last round. A resumed run counts those it has done.
            timeout: The seconds that a round waits for replies.
            train_config: Sent to the nodes with each training message.
            evaluate_config: Sent to the nodes with each evaluation message.
            evaluate_fn: Evaluates the global model on the server, before the first round and after each.
            checkpoint: A file that is written after every round. If it exists, the run goes on from it.
        """
        require(timeout > 0, f"timeout must be a positive number of seconds, not {timeout}")
        self._global_state(initial_arrays)
        path = None if checkpoint is None else Path(checkpoint).expanduser()
        self.summary()
        done, result = self._resume(path) if path is not None and path.exists() else (0, Result(initial_arrays))

        def note(history: dict[int, MetricRecord], round: int, title: str, metrics: MetricRecord | None) -> None:
            if metrics is not None:
                history[round] = metrics
                logger.info("Round %d of %d, %s: %s", round, num_rounds, title, metrics)

        if evaluate_fn is not None and not done:
            note(result.evaluate_metrics_serverapp, 0, "on the server", evaluate_fn(0, result.arrays))
        for round in range(done + 1, num_rounds + 1):
            messages = self.configure_train(round, result.arrays, train_config or ConfigRecord(), grid)
            arrays, metrics = self.aggregate_train(round, exchange(grid, messages, timeout))
            result.arrays = result.arrays if arrays is None else arrays
            note(result.train_metrics_clientapp, round, "training", metrics)

            messages = self.configure_evaluate(round, result.arrays, evaluate_config or ConfigRecord(), grid)
            metrics = self.aggregate_evaluate(round, exchange(grid, messages, timeout))
            note(result.evaluate_metrics_clientapp, round, "on the nodes", metrics)
            if evaluate_fn is not None:
                note(result.evaluate_metrics_serverapp, round, "on the server", evaluate_fn(round, result.arrays))
            if path is not None:
                self._save(path, round, result)
        return result

    def summary(self) -> None:
        logger.info("fedqv: %s, with %s nodes in a round", self._rule, self.per_round or "all connected")

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        from fedqv.aggregators.wrappers.base import prepare_broadcast, share_turnout

        self._state, self._changed = self._global_state(arrays), None
        with seeded_globals(stream_key(self.seed, "before the round", server_round)):
            prepare_broadcast(self.aggregator, partial(self._server, server_round), self._change_model)
        nodes = connected_nodes(grid, self.min_nodes)
        share_turnout(self.aggregator, Turnout(len(nodes), min(self.per_round or len(nodes), len(nodes))))
        if self.per_round is None and server_round == 1:
            self.aggregator.check(len(nodes))
        chosen = stream(self.seed, "parties", server_round).permutation(len(nodes))[: self.per_round]
        self._nodes = [nodes[index] for index in sorted(chosen)]
        settings = {**config, ROUND: server_round, SIMILARITY: self.aggregator.similarity}
        return _messages(self._nodes, MessageType.TRAIN, self._changed or arrays, settings)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        trained, problems = read_replies(self._nodes, replies, partial(read_trained, layout=self._layout))
        start = self._layout.flatten(self._state)
        with seeded_globals(stream_key(self.seed, "plug-ins", server_round)):
            reports, buffers = self._reports(server_round, start, trained)
            outcome = self.aggregator(reports)
        for node, screened in zip(self._nodes, outcome.details["screened"].tolist(), strict=True):
            if screened:
                problems.setdefault(node, "the model is not finite, or the score is out of range")
                logger.warning("Round %d: node %d has no vote: %s", server_round, node, problems[node])
        self.votes += self._vote_rows(reports, outcome, problems)

        sound = [trained[node] for node in self._nodes if node not in problems]
        metrics: dict[str, Any] = mean_metrics([reply.metrics for reply in sound])
        with blame(f"{self._rule}.metrics"):
            metrics |= {name: float(value) for name, value in self.aggregator.metrics().items()}
        metrics |= {"nodes": len(self._nodes), "screened": len(problems), "empty": int(outcome.empty)}
        if outcome.empty:
            return self._changed, MetricRecord(metrics)
        adopted = FlatModel(
            start.parameters + outcome.update,
            buffers.adopted(outcome.buffers),
            torch.stack([reply.model.counters for reply in sound]).amax(dim=0),
        )
        return ArrayRecord(self._layout.updated(self._state, adopted)), MetricRecord(metrics)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        if not self.evaluate_on_nodes:
            return []
        connected = set(grid.get_node_ids())
        self._nodes = [node for node in self._nodes if node in connected]
        return _messages(self._nodes, MessageType.EVALUATE, arrays, {**config, ROUND: server_round})

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> MetricRecord | None:
        if not self.evaluate_on_nodes:
            return None
        reported, problems = read_replies(self._nodes, replies, read_metrics)
        for node, problem in problems.items():
            logger.warning("Round %d: the evaluation of node %d is left out: %s", server_round, node, problem)
        return MetricRecord({**mean_metrics(list(reported.values()))}) if reported else None

    def _global_state(self, arrays: ArrayRecord) -> State:
        try:
            return self._layout.decode(arrays)
        except Malformed as error:
            raise ConfigError(
                f"the global arrays do not fit the model: {error}; start from ArrayRecord(model.state_dict())"
            ) from error

    def _reports(self, round: int, start: FlatModel, trained: dict[int, Trained]) -> tuple[Reports, SentBuffers]:
        # A node without a usable reply keeps its row: the aggregator screens it, and still states its budget.
        absent = Trained(start, {SIZE: math.nan, SCORE: math.nan})
        rows = [trained.get(node, absent) for node in self._nodes]
        buffers = SentBuffers(start.buffers, torch.stack([row.model.buffers for row in rows]))
        reports = Reports(
            updates=torch.stack([row.model.parameters for row in rows]).sub_(start.parameters),
            sizes=torch.tensor([row.metrics[SIZE] for row in rows], dtype=torch.float64),
            scores=torch.tensor([row.metrics[SCORE] for row in rows], dtype=torch.float64),
            # Node ids are uint64 and parties int64: the same 64 bits.
            parties=torch.tensor([node - 2**64 if node >= 2**63 else node for node in self._nodes]),
            global_model=start.parameters.clone(),
            round=round,
            seed=self.seed,
            buffers=buffers.reported,
            layers=self._layout.layers,
            server_update=self._server_update(round, start),
            server=self._server(round),
        )
        return reports, buffers

    def _server(self, round: int) -> "Server":
        from fedqv.aggregators.server import Server  # A node imports this module, and need not import Lightning.

        return Server(self._copy_model, lambda: self._server_data, round, self.seed)

    def _change_model(self, change: Tensor) -> None:
        start = self._layout.flatten(self._state)
        self._state = self._layout.updated(self._state, start._replace(parameters=start.parameters + change))
        self._changed = ArrayRecord(self._state)

    def _copy_model(self) -> nn.Module:
        (model := duplicate(self._model).cpu()).load_state_dict(self._state)
        return model

    def _server_update(self, round: int, start: FlatModel) -> Tensor | None:
        if self.server_train_fn is None or not self.aggregator.needs_server_update:
            return None
        with blame("server_train_fn"):
            arrays = self.server_train_fn(round, ArrayRecord(self._state))
        try:
            if not isinstance(arrays, ArrayRecord):
                raise Malformed(f"it returned a {type(arrays).__name__}")
            return self._layout.flatten(self._layout.decode(arrays)).parameters - start.parameters
        except Malformed as error:
            raise PluginError(f"server_train_fn must return ArrayRecord(model.state_dict()), but {error}") from error

    def _vote_rows(self, reports: Reports, outcome: Outcome, problems: dict[int, str]) -> list[dict[str, Any]]:
        weights = torch.full((len(reports),), math.nan) if outcome.weights is None else outcome.weights
        columns = {"size": reports.sizes, "score": reports.scores, "weight": weights}
        columns |= {name: column for name, column in outcome.details.items() if name not in columns}
        return [
            {"round": reports.round, "node": node}
            | {name: column[row].item() for name, column in columns.items() if name not in ("round", "node")}
            | {"problem": problems.get(node, "")}
            for row, node in enumerate(self._nodes)
        ]

    def _save(self, path: Path, round: int, result: Result) -> None:
        with blame(f"{self._rule}.state_dict"):
            memory = self.aggregator.state_dict()
        content = {
            "round": round,
            "model": self._layout.decode(result.arrays),
            "aggregator": self._rule,
            "aggregator_state": memory,
            "votes": self.votes,
            "metrics": {name: _plain(getattr(result, name)) for name in _HISTORIES},
        }
        save_checkpoint(path, content)

    def _resume(self, path: Path) -> tuple[int, Result]:
        saved = read_checkpoint(path)
        if saved["aggregator"] != self._rule:
            raise StoreError(f"{path} is of a run with {saved['aggregator']}, not {self._rule}; give another path")
        result = Result(ArrayRecord(saved["model"]))
        try:
            self._layout.decode(result.arrays)
        except Malformed as error:
            raise StoreError(f"{path} is of a run with another model: {error}; give another path") from error
        with blame(f"{self._rule}.load_state_dict, given {path},"):
            self.aggregator.load_state_dict(saved["aggregator_state"])
        self.votes = saved["votes"]
        for name in _HISTORIES:
            setattr(result, name, {round: MetricRecord(values) for round, values in saved["metrics"][name].items()})
        logger.info("Resuming from %s, after round %d", path, saved["round"])
        return saved["round"], result


def _messages(nodes: list[int], kind: str, arrays: ArrayRecord, config: dict[str, Any]) -> list[Message]:
    """All that ever goes to a node, and the same for each."""
    content = RecordDict({ARRAYS: arrays, CONFIG: ConfigRecord(config)})
    return [Message(content, dst_node_id=node, message_type=kind) for node in nodes]


def _plain(history: dict[int, MetricRecord]) -> dict[int, dict[str, Any]]:
    """A MetricRecord admits NumPy's float64, which `weights_only` refuses to load."""

    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return [plain(item) for item in value]
        return float(value) if isinstance(value, float) else int(value)

    return {round: {name: plain(value) for name, value in record.items()} for round, record in history.items()}
