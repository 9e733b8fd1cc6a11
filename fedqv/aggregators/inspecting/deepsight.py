"""DeepSight."""

import numpy as np
import torch
from torch import Tensor

from fedqv.aggregators._math.matrix import cosines, gram, norms
from fedqv.aggregators._math.outliers import clipped_mean
from fedqv.aggregators.base import Aggregator
from fedqv.aggregators.inspecting._server import server_of
from fedqv.aggregators.server import Server
from fedqv.core.arguments import whole
from fedqv.core.errors import require
from fedqv.core.randomness import stream
from fedqv.core.reports import Outcome, Reports
from fedqv.models.flat import trainable
from fedqv.models.handling import run_with_features

NOISE_SEEDS = 3
# The noise is drawn in portions. An engine loads every model anew for each, so they are large if the inputs are small.
_LEAST_SAMPLES, _VALUES_A_PORTION = 250, 2**21
# Keeps the squared distances between ratios of probabilities finite.
_LARGEST_LOG_RATIO = 50.0


class DeepSight(Aggregator):
    """Clusters the models by their last layer and their answers to noise, and drops clusters that train few classes.

    Eₖ sums the absolute updates of class k in the last layer, and NEUPₖ = Eₖ²/ΣE². A party is suspicious if it has at
    most half the median count of NEUPs above max(0.01, 1/K) times its largest. HDBSCAN clusters the NEUPs, the cosines
    of the last biases' updates, and the mean ratios of local to global outputs on noise; then it clusters the three
    results. Clusters under one third suspicious are kept, clipped to the median length and averaged.

    Rieger et al., "DeepSight: Mitigating Backdoor Attacks in Federated Learning Through Deep Model Inspection", NDSS
    2022. The steps follow the FLPoison and BackFed benchmarks. They divide logits; we divide probabilities.

    Args:
        samples: The noise inputs for each of three seeds. The rule's time is proportional to them.

    Examples:
        >>> from fedqv.testing import toy_models
        >>> DeepSight(samples=10)(toy_models([[1, -1], [1, -1], [9, 0]])).details["suspicious"].tolist()
        [0.0, 0.0, 1.0]
    """

    averages_buffers = False

    def __init__(self, samples: int = 20_000) -> None:
        self.samples = whole("DeepSight.samples", samples, least=1)

    def aggregate(self, reports: Reports) -> Outcome:
        server, by_id = server_of(reports), reports.parties.argsort()
        energies, biases = _last_layer(server, reports)
        neups, counts = normalised_energies(energies)
        suspicious = counts <= counts.quantile(0.5) / 2
        kept = ~suspicious
        if len(reports) > 2:
            apart = [_apart(neups[by_id].numpy()), _apart((1 - cosines(gram(biases[by_id]))).numpy(), "precomputed")]
            apart.append(np.mean([_apart(each[by_id].numpy()) for each in self._ratios(server, reports)], axis=0))
            labels = torch.from_numpy(_clusters(np.mean(apart, axis=0), "precomputed"))[by_id.argsort()]
            for label in labels[labels >= 0].unique():
                kept[labels == label] = 3 * suspicious[labels == label].sum() < (labels == label).sum()
        lengths = norms(reports.updates)
        details = {"suspicious": suspicious.double(), "suspicion": -counts}
        return clipped_mean(reports, kept, lengths, float(lengths.quantile(0.5)), **details)

    @torch.no_grad()
    def _ratios(self, server: Server, reports: Reports) -> Tensor:
        """(seeds, n, classes): the division differences."""
        models = [server.predictor(update) for update in (None, *reports.updates)]
        random = stream(reports.seed, "deepsight")

        def sums(count: int) -> Tensor:
            x = server.noise(count, random)
            logs = torch.stack([model(x).double().log_softmax(dim=1) for model in models])
            return (logs[1:] - logs[0]).nan_to_num(_LARGEST_LOG_RATIO).clamp(max=_LARGEST_LOG_RATIO).exp().sum(dim=1)

        portion = max(_LEAST_SAMPLES, _VALUES_A_PORTION // server.noise(1, stream(0, "deepsight")).numel())
        counts = [min(portion, self.samples - done) for done in range(0, self.samples, portion)]
        return torch.stack([torch.stack(list(map(sums, counts))).sum(0) for _ in range(NOISE_SEEDS)]) / self.samples


def normalised_energies(energies: Tensor) -> tuple[Tensor, Tensor]:
    """The (n, classes) NEUPs, and how many of each party's exceed its threshold.

    >>> normalised_energies(torch.tensor([[3.0, 1.0]]))
    (tensor([[0.9000, 0.1000]]), tensor([1.]))
    """
    neups = (energies.square() / energies.square().sum(dim=1, keepdim=True)).nan_to_num(0)
    threshold = max(0.01, 1 / neups.shape[1]) * neups.amax(dim=1, keepdim=True)
    return neups, (neups > threshold).sum(dim=1).to(neups.dtype)


@torch.no_grad()
def _last_layer(server: Server, reports: Reports) -> tuple[Tensor, Tensor]:
    """Each class's energy, and the updates of the bias; of the weights, if the layer has none."""
    model = server.model()
    logits, _, last = run_with_features(model, server.noise(2, stream(0, "deepsight")))
    columns = dict(zip(trainable(model), reports.layer_columns(), strict=True))
    by_class = [each for each in trainable(last) if each.shape[:1] == logits.shape[1:]]
    by_class.sort(key=lambda each: each is getattr(last, "bias", None))
    require(
        bool(by_class),
        f"DeepSight needs a last layer with one row for each class, and this model ends in {type(last).__name__}",
    )
    parts = [reports.updates[:, columns[each]].double() for each in by_class]
    return torch.stack([part.abs().view(len(part), logits.shape[1], -1).sum(2) for part in parts]).sum(0), parts[-1]


def _clusters(rows: np.ndarray, metric: str) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(2, min_samples=1, metric=metric, allow_single_cluster=True, copy=True).fit_predict(rows)


def _apart(rows: np.ndarray, metric: str = "euclidean") -> np.ndarray:
    """(n, n): 0 within a cluster, and otherwise 1. An outlier is a cluster of its own."""
    labels = _clusters(rows, metric)
    return 1.0 - ((labels[:, None] == labels) & (labels >= 0) | np.eye(len(rows), dtype=bool))
